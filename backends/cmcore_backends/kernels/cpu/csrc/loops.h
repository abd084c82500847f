/* From a block of samples to checked counter indices. This file, with all that it includes, is
   compiled once for each instruction set, under the name LOOPS. */
#include "add.h"
#include "argmax.h"
#include "direct.h"

LOOP void emit(const Plan *plan, Sink *sink, const Block *block, const int32_t *index,
                 const double *amount) {
    const int64_t n = block->n;
    if (!sink->table) {
        const uint32_t first_invalid = (uint32_t)plan->cells + SPARE + BAD_TARGET;
        int32_t invalid = 0;
        EACH(i, n) invalid += (uint32_t)index[i] - first_invalid < -BAD_TARGET;
        sink->invalid += invalid;
        if (sink->indices) memcpy(sink->indices + sink->written, index, n * sizeof *index);
        if (sink->amounts) memcpy(sink->amounts + sink->written, amount, n * sizeof *amount);
        sink->written += n;
    } else if (amount) EACH(i, n) ((double *)sink->table)[index[i]] += amount[i];
    else if (block->repeats) add_repeats(sink, index, n, block->repeats);
    else add_ones(sink, index, n, (Ahead){block->data[PREDS], block->data[TARGETS],
                                          block->stride[PREDS], block->stride[TARGETS], n});
}

LOOP void count_block(const Batch *batch, const Block *block, Sink *sink) {
    const Plan *plan = batch->plan;
    const Operand *op = plan->operand;
    const int64_t n = block->n;
    const int32_t cells = (int32_t)plan->cells, spare = cells + SPARE;
    _Alignas(CACHE_LINE) char room[BLOCK * 8];
    _Alignas(CACHE_LINE) int32_t pred[BLOCK], target[BLOCK], group[BLOCK], index[BLOCK];
    _Alignas(CACHE_LINE) double real[BLOCK], weight[BLOCK];
    const double *amount = op[WEIGHTS].type ? weight : NULL;
#define FETCH(which) fetch(&op[which], block->data[which], block->stride[which], n, room)

    /* Whatever keeps a sample out of the cells is gathered in `target`. */
    read_labels(&op[TARGETS], batch->lookup, FETCH(TARGETS), n, BAD_TARGET, target);
    if (op[MASK].type && op[MASK].size == 1) {
        const char *mask = FETCH(MASK);
        EACH(i, n) target[i] = mask[i] ? target[i] : IGNORED;
    } else if (op[MASK].type) {
        to_doubles(&op[MASK], FETCH(MASK), n, real);
        EACH(i, n) target[i] = real[i] != 0 ? target[i] : IGNORED;
    }
    if (op[GROUP].type) {
        read_labels(&op[GROUP], batch->lookup, FETCH(GROUP), n, BAD_GROUP, group);
        EACH(i, n) target[i] = MIN(target[i], group[i] < 0 ? BAD_GROUP : INT32_MAX);
        EACH(i, n) group[i] = MAX(group[i], 0);
    }

    if (plan->reading == LABELS) {
        read_labels(&op[PREDS], batch->lookup, FETCH(PREDS), n, BAD_PRED, pred);
    } else if (plan->reading == ARGMAX) {
        read_argmax(&op[PREDS], block->data[PREDS], block->stride[PREDS], n, room, pred);
    } else {
        to_doubles(&op[PREDS], FETCH(PREDS), n, real);
        if (plan->reading == SHARED_CUTS) read_cuts(batch->cuts, plan->cut_step, real, n, pred);
        else EACH(i, n) pred[i] = real[i] != real[i] ? BAD_PRED : real[i] >= batch->cuts[group[i]];
    }

    if (amount) {
        to_doubles(&op[WEIGHTS], FETCH(WEIGHTS), n, weight);
        EACH(i, n) {
            if (!(weight[i] >= 0 && weight[i] < INFINITY)) target[i] = MIN(target[i], BAD_WEIGHT);
            if ((target[i] | pred[i]) < 0) weight[i] = 1; /* side bins count samples */
        }
    }

    const int32_t columns = (int32_t)plan->columns, group_cells = (int32_t)plan->group_cells;
    for (int32_t stream = 0; stream < plan->streams; stream++) {
        /* Only a sample's first stream reaches its side bin. */
#define LOCATE(cell) \
    EACH(i, n) { \
        const int32_t p = pred[i], t = target[i], worst = MIN(p, t), found = (cell); \
        index[i] = worst >= 0 ? found : spare + (stream ? 0 : worst); \
    }
        if (plan->store == DENSE) {
            LOCATE(p * columns + t)
        } else if (plan->store == CLASSWISE) { /* rows: tp, fp, fn */
            if (stream == 0) LOCATE(p == t ? t : 2 * columns + t)
            else LOCATE(p == t ? spare : columns + p)
        } else { /* the argmax served only to find NaN */
            int32_t row[BLOCK];
            const char *scores = block->data[PREDS] + stream * op[PREDS].class_stride;
            to_doubles(&op[PREDS], fetch(&op[PREDS], scores, block->stride[PREDS], n, room), n, real);
            read_cuts(batch->cuts, plan->cut_step, real, n, row);
            LOCATE(stream * group_cells + 2 * row[i] + (t == stream))
        }
        if (op[GROUP].type) EACH(i, n) index[i] += index[i] < cells ? group[i] * group_cells : 0;
        emit(plan, sink, block, index, amount);
    }
}

const Loops LOOPS = {count_block, count_directly};
