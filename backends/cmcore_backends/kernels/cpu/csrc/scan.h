/* One thread's pass over a range of samples. */
#ifndef CMCORE_SCAN_H
#define CMCORE_SCAN_H

#include "plan.h"

/* Neighbouring samples go to different copies of a busy counter, so that an increment does not
   wait for the one before it. */
enum { LANES = 4 };

/* Some samples along the innermost axis. */
typedef struct {
    const char *data[OPERANDS];
    int64_t stride[OPERANDS];
    int64_t n;
    const int64_t *repeats; /* if set, sample i stands for this many equal ones */
} Block;

/* Where counter indices go: into `table` if there is one, else into `indices` if there are any,
   else nowhere, which only checks them.

   A table holds doubles (with weights), or LANES copies of 64-bit counters, or, to stay in the
   cache when there are many, narrow ones of 8 bits. A narrow counter that wraps appends its index
   to `carries`. After its side bins, a narrow table has LANES more counters for each diagonal
   cell, side by side, since most samples land there. */
typedef struct {
    void *table;
    int64_t lane_stride;
    int32_t *carries; /* set if the table is narrow */
    int32_t *indices;
    double *amounts;
    int64_t written, carried;
    int64_t invalid; /* counted only without a table; a table has side bins */
} Sink;

enum { NARROW_BITS = 8 };

typedef struct {
    void (*block)(const Batch *, const Block *, Sink *);
    int64_t (*directly)(const Plan *, const Block *, int64_t, Sink *);
} Loops;

extern const Loops plain_loops, avx2_loops;

void scan(const Batch *batch, int64_t begin, int64_t end, Sink *sink);

#endif
