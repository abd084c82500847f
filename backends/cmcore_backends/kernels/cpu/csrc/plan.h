/* What Python tells the kernel about a batch. plan.py writes these fields in this order. */
#ifndef CMCORE_PLAN_H
#define CMCORE_PLAN_H

#include <stdint.h>

enum { MAX_DIMS = 8, MAX_IGNORED = 8, MAX_THREADS = 64 };
/* LABEL is multilabel data's own position along its labels, which Batch.lookup holds. */
enum { PREDS, TARGETS, MASK, WEIGHTS, GROUP, LABEL, OPERANDS };
enum { ABSENT, BOOL, SIGNED, UNSIGNED, FLOAT, BFLOAT };
enum { NO_CUTS, ONE_CUT, LABEL_CUTS, EVEN_CUTS, ANY_CUTS, GUIDED_CUTS };
enum { DENSE, CLASSWISE, ONE_VS_REST };

/* A sample that reaches no cell has a negative code, and the lowest code wins.
   Its side counter is SPARE + code places after the last cell. */
enum { IGNORED = -5, BAD_TARGET, BAD_PRED, BAD_GROUP, BAD_WEIGHT };
enum { SPARE = 5, SIDE_COUNTERS = 6 };

typedef struct {
    int64_t type, size, swapped;
    int64_t period; /* if set, the innermost axis repeats so many values, and BLOCK more follow */
    int64_t classes, class_stride; /* of a class axis; 0 classes if there is none */
    /* The labels lowest..lowest+last have the codes shift..shift+last. If `lookup_start` is set,
       those and the negative codes then go through Batch.lookup from there: straight, or with a
       `hash`, to the pair (code, new code) at place code * hash >> hash_shift. */
    int64_t lowest, last, shift, lookup_start, hash, hash_shift;
    /* Labels; among floats, as the bits of doubles; with a class axis, positions along it. */
    int64_t ignore_nan, ignored_count, ignored[MAX_IGNORED];
    int64_t stride[MAX_DIMS]; /* in bytes; 0 repeats a value */
} Operand;

typedef struct {
    int64_t samples, ndim, shape[MAX_DIMS];
    int64_t store;
    int64_t streams; /* how many counters one sample adds to */
    int64_t columns, table_cells, group_cells, cells;
    int64_t cut_kind, cut_count;
    int64_t checks_range; /* whether a score outside 0 to 1 is invalid, as a NaN always is */
    int64_t is_flipped; /* whether reaching the cut means the first of two classes */
    int64_t catch_all;  /* if set, the row of predictions that would be invalid */
    int64_t most_rank;  /* if set, a row is the rank of the target's score, up to this */
    /* If set, Batch.lookup has the counter of each pair of label values from there on, in rows of
       `pair_columns`, and then that of ignored samples. */
    int64_t pair_start, pair_columns;
    int64_t label_start; /* of the positions in Batch.lookup */
    int64_t sample_bytes;
    Operand operand[OPERANDS];
} Plan;

typedef struct {
    const Plan *plan;
    const int32_t *lookup;
    const void *cuts; /* see cuts.h */
    const char *data[OPERANDS];
    int threads;
    int vectors; /* whether AVX2 may be used */
} Batch;

/* These return the number of invalid samples, or -1 when memory ran out. */

/* Adds to `table` (doubles with weights, else integers). If `strict`, any invalid sample
   leaves the table as it was. */
int64_t count_batch(const Batch *batch, void *table, int strict);

/* Writes samples * streams counter indices and, with weights, as many amounts. */
int64_t locate_batch(const Batch *batch, int32_t *indices, double *amounts);

/* The same in 64 bits, with a sample's streams side by side, and if there is room their scores. */
int64_t record_batch(const Batch *batch, int64_t *codes, double *amounts, float *scores);

int has_vectors(void);

#endif
