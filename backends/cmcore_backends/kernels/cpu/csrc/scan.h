/* One thread's pass over a range of samples. */
#ifndef CMCORE_SCAN_H
#define CMCORE_SCAN_H

#include "read.h"

/* Neighbouring samples go to different copies of a busy counter, so that an increment does not
   wait for the one before it. */
enum { LANES = 4 };

/* Some samples along the innermost axis. */
typedef struct {
    const char *data[OPERANDS];
    int64_t stride[OPERANDS];
    int64_t n;
    const int32_t *repeats; /* if set, sample i stands for this many equal ones */
} Block;

/* Where counter indices go: into `table` if there is one, else into any `indices` or `codes`,
   else nowhere, which only checks them.

   A small table holds LANES copies of 64-bit counters, or of doubles with weights. A large one holds
   one copy: of doubles or, to stay in the cache, of narrow counters of 8 bits. One of those that wraps
   appends its index to `carries`. After its side counters, a narrow table has LANES more counters for each diagonal
   cell, side by side, since most samples land there. */
typedef struct {
    void *table;
    int64_t lane_stride;
    int32_t *carries; /* set if the table is narrow */
    int32_t *indices;
    int64_t *codes;
    double *amounts;
    float *scores; /* beside the codes */
    int64_t written, carried;
    int64_t invalid; /* counted only without a table; a table has side counters */
} Sink;

enum { NARROW_BITS = 8 };

/* The first values and the lengths of runs of equal samples. Shorter ones cost more than they save. */
enum { WORTHWHILE_RUN = 8 };
typedef struct {
    char values[OPERANDS][BLOCK * 8];
    int32_t lengths[BLOCK];
} Runs;

typedef struct {
    void (*block)(const Batch *, const Block *, Sink *);
    int64_t (*directly)(const Batch *, const Block *, int64_t, Sink *);
    int64_t (*sum_scores)(const Batch *, const Block *, int64_t, Sink *);
    int64_t (*take_runs)(Block *, int64_t, Runs *);
} Loops;

/* Whether four sums can stand in for the sink's table. */
INLINE int has_four_cells(const Plan *plan, const Sink *sink) {
    return plan->cells == 4 && plan->columns == 2 && plan->store == DENSE && sink->table &&
           !plan->operand[WEIGHTS].type;
}

extern const Loops plain_loops, avx2_loops;

void scan(const Batch *batch, int64_t begin, int64_t end, Sink *sink);

#endif
