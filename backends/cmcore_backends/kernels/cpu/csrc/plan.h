/* What Python tells the kernel about a batch. plan.py writes these fields in this order. */
#ifndef CMCORE_PLAN_H
#define CMCORE_PLAN_H

#include <stdint.h>

enum { MAX_DIMS = 8, MAX_IGNORED = 8, MAX_THREADS = 64 };
enum { PREDS, TARGETS, MASK, WEIGHTS, GROUP, OPERANDS };
enum { ABSENT, BOOL, SIGNED, UNSIGNED, FLOAT, BFLOAT };
enum { LABELS, ARGMAX, SHARED_CUTS, GROUP_CUTS };
enum { DENSE, CLASSWISE, ONE_VS_REST };

/* A sample that reaches no cell has a negative code, and the lowest code wins.
   Its side bin is SPARE + code places after the last cell. */
enum { IGNORED = -5, BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT };
enum { SPARE = 5, SIDE_BINS = 6 };

typedef struct {
    int64_t type, size, swapped;
    int64_t class_stride;
    int64_t classes;
    /* Labels other than 0..classes-1 go through Batch.lookup; a length of 0 means they don't. */
    int64_t lookup_start, lookup_length, lookup_lowest;
    int64_t ignore_nan, ignored_count, ignored[MAX_IGNORED];
    int64_t stride[MAX_DIMS]; /* in bytes; 0 repeats a value */
} Operand;

typedef struct {
    int64_t samples, ndim, shape[MAX_DIMS];
    int64_t reading, store;
    int64_t streams; /* how many counters one sample adds to */
    int64_t columns, group_cells, cells;
    int64_t cut_step; /* shared cuts are padded with NaN to 2 * cut_step - 1 entries */
    int64_t sample_bytes;
    Operand operand[OPERANDS];
} Plan;

typedef struct {
    const Plan *plan;
    const int32_t *lookup;
    const double *cuts;
    const char *data[OPERANDS];
    int threads;
    int vectors; /* whether AVX2 may be used */
} Batch;

/* Both return the number of invalid samples, or -1 when memory ran out. */

/* Adds to `table` (doubles with weights, else integers). If `strict`, any invalid sample
   leaves the table as it was. */
int64_t count_batch(const Batch *batch, void *table, int strict);

/* Writes samples * streams counter indices and, with weights, as many amounts. */
int64_t locate_batch(const Batch *batch, int32_t *indices, double *amounts);

int has_vectors(void);

#endif
