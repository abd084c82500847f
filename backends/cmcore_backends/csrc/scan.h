/* One thread's pass over a range of samples. */
#ifndef CMCORE_SCAN_H
#define CMCORE_SCAN_H

#include "plan.h"

/* Neighbouring samples go to different copies of a small table, so that an increment does not
   wait for the one before it. */
enum { LANES = 4 };

/* Where counter indices go: into `table` if there is one, else into `indices` if there are any,
   else nowhere, which only checks them. */
typedef struct {
    void *table;
    int64_t lane_stride; /* 0 for a table with one copy */
    int32_t *indices;
    double *amounts;
    int64_t written;
    int64_t invalid; /* counted only without a table; a table has side bins */
} Sink;

void scan(const Batch *batch, int64_t begin, int64_t end, Sink *sink);

#endif
