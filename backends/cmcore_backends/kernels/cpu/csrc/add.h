/* Adds a block's counter indices to a sink's table. */
#ifndef CMCORE_ADD_H
#define CMCORE_ADD_H

#include "read.h"
#include "scan.h"

enum { STEP = 2 * LANES, LOOKAHEAD_BYTES = 2048 };

/* Counting needs no memory traffic of its own, so it fetches the input that comes next. */
typedef struct {
    const char *preds, *targets;
    int64_t pred_stride, target_stride, distance; /* the distance is in samples */
    const char *third; /* one more operand, or NULL */
    int64_t third_stride;
} Ahead;

INLINE void fetch_ahead(Ahead ahead, int64_t i) {
    prefetch(ahead.preds, (ahead.distance + i) * ahead.pred_stride);
    prefetch(ahead.targets, (ahead.distance + i) * ahead.target_stride);
    if (ahead.third) prefetch(ahead.third, (ahead.distance + i) * ahead.third_stride);
}

INLINE void add_narrow(Sink *sink, uint8_t *table, int32_t index) {
    if (__builtin_expect(!++table[(uint32_t)index], 0)) sink->carries[sink->carried++] = index;
}

INLINE void add_ones(Sink *sink, const int32_t *index, int64_t n, Ahead ahead) {
    int64_t i = 0;
    if (sink->carries) {
        uint8_t *table = sink->table;
        for (; i + STEP <= n; i += STEP) {
            fetch_ahead(ahead, i);
            UNROLL EACH(j, STEP) add_narrow(sink, table, index[i + j]);
        }
        for (; i < n; i++) add_narrow(sink, table, index[i]);
    } else {
        uint64_t *table = sink->table;
        const int64_t lane = sink->lane_stride;
        for (; i + STEP <= n; i += STEP) {
            fetch_ahead(ahead, i);
            UNROLL EACH(j, STEP) (table + j % LANES * lane)[(uint32_t)index[i + j]]++;
        }
        for (; i < n; i++) table[index[i]]++;
    }
}

#define IS_WEIGHT(x) (((x) >= 0) & ((x) < INFINITY))

INLINE void add_amounts(Sink *sink, const int32_t *index, int64_t n, const double *amount, Ahead ahead) {
    double *table = sink->table;
    const int64_t lane = sink->lane_stride;
    int64_t i = 0;
    for (; i + STEP <= n; i += STEP) {
        fetch_ahead(ahead, i);
        UNROLL EACH(j, STEP) (table + j % LANES * lane)[(uint32_t)index[i + j]] += amount[i + j];
    }
    for (; i < n; i++) table[index[i]] += amount[i];
}

/* Two classes need no indices: these sums give all four cells. */
typedef struct {
    int64_t counted, preds, targets, both, ignored;
} Sums;

INLINE void add_sums(Sink *sink, Sums sums) {
    uint64_t *table = sink->table;
    table[0] += sums.counted - sums.preds - sums.targets + sums.both;
    table[1] += sums.targets - sums.both;
    table[2] += sums.preds - sums.both;
    table[3] += sums.both;
    table[4 + SPARE + IGNORED] += sums.ignored;
}

INLINE void add_repeats(Sink *sink, const int32_t *index, int64_t n, const int32_t *repeats) {
    if (!sink->carries) EACH(i, n) ((uint64_t *)sink->table)[index[i]] += repeats[i];
    else EACH(i, n) {
        uint8_t *counter = (uint8_t *)sink->table + index[i];
        const int64_t sum = *counter + repeats[i];
        *counter = (uint8_t)sum;
        EACH(carry, sum >> NARROW_BITS) sink->carries[sink->carried++] = index[i];
    }
}

#endif
