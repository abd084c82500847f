/* Writes each sample's code, for a store that is no table. Codes may pass 32 bits. */
#ifndef CMCORE_RECORD_H
#define CMCORE_RECORD_H

#include "argmax.h"
#include "scan.h"

typedef struct {
    const int32_t *table; /* NULL if there is only one */
    int64_t step;         /* from one table to the next */
    const int32_t *pred, *target, *row;
    const double *amount;
} Places;

/* A sample's streams lie side by side, and only the first reaches its side counter. */
LOOP void record_codes(const Plan *plan, Places at, int32_t stream, int64_t n, Sink *sink) {
    const int64_t streams = plan->streams, columns = plan->columns, spare = plan->cells + SPARE;
    int64_t *restrict codes = sink->codes + sink->written + stream;
    int32_t invalid = 0;
#define RECORD(stride, cell) \
    EACH(i, n) { \
        const int32_t worst = MIN(at.pred[i], at.target[i]); \
        codes[i * stride] = worst >= 0 ? (cell) : spare + (stream ? 0 : worst); \
        invalid += (worst < 0) & (worst != IGNORED); \
    }
    if (plan->store == ONE_VS_REST) {
        const int64_t first = stream * plan->table_cells;
        RECORD(streams, (at.table ? at.table[i] * at.step : 0) + first + 2 * at.row[i] + (at.target[i] == stream))
    } else if (at.table) {
        RECORD(1, at.table[i] * at.step + at.pred[i] * columns + at.target[i])
    } else {
        RECORD(1, at.pred[i] * columns + at.target[i])
    }
    if (at.amount) EACH(i, n) sink->amounts[sink->written + stream + i * streams] = at.amount[i];
    if (!stream) sink->invalid += invalid;
    if (stream == streams - 1) sink->written += n * streams;
}

/* The score behind each code: a class's own in a sweep of classes, and otherwise the largest. */
LOOP void record_scores(const Plan *plan, const Block *block, const int32_t *pred, Sink *sink) {
    const Operand *op = &plan->operand[PREDS];
    const int64_t n = block->n, stride = block->stride[PREDS], streams = plan->streams;
    _Alignas(CACHE_LINE) char picked[BLOCK * 8], room[BLOCK * 8];
    int32_t winner[BLOCK];
    double doubles[BLOCK];
    if (plan->most_rank) read_argmax(op, block->data[PREDS], stride, n, winner), pred = winner;
    EACH(stream, streams) {
#define PICK(bytes) \
    EACH(i, n) { \
        const int64_t class = streams > 1 ? stream : MAX(pred[i], 0); \
        memcpy(picked + i * bytes, block->data[PREDS] + i * stride + class * op->class_stride, bytes); \
    }
        if (op->size == 1) PICK(1) else if (op->size == 2) PICK(2) else if (op->size == 4) PICK(4) else PICK(8)
        const char *scores = as_doubles(op, fetch(op, picked, op->size, n, room), n, doubles);
        float *restrict kept = sink->scores + sink->written + stream;
        EACH(i, n) kept[i * streams] = pred[i] < 0 ? NAN : (float)load_double(scores, i);
    }
}

#endif
