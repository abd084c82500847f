/* From a block of samples to checked counter indices. This file, with all that it includes, is
   compiled once for each instruction set, under the name LOOPS. */
#include "add.h"
#include "argmax.h"
#include "cuts.h"
#include "direct.h"
#include "labels.h"
#include "ranks.h"
#include "record.h"
#include "runs.h"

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
        return;
    }
    const int third = plan->operand[GROUP].type ? GROUP : WEIGHTS;
    const Ahead ahead = {block->data[PREDS], block->data[TARGETS], block->stride[PREDS],
                         block->stride[TARGETS], n, block->data[third], block->stride[third]};
    if (amount) add_amounts(sink, index, n, amount, ahead);
    else if (block->repeats) add_repeats(sink, index, n, block->repeats);
    else add_ones(sink, index, n, ahead);
}

/* Adds a block of two classes, unless it has an invalid sample. */
INLINE int sum_block(const int32_t *pred, const int32_t *target, int64_t n, Sink *sink) {
    int32_t any_bits = 0, counted = 0, said = 0, true_ones = 0, both = 0;
    EACH(i, n) {
        const int32_t kept = -(int32_t)(target[i] != IGNORED), p = pred[i] & kept, t = target[i] & kept;
        any_bits |= p | t, counted -= kept, said += p, true_ones += t, both += p & t;
    }
    if (any_bits >= 0) add_sums(sink, (Sums){counted, said, true_ones, both, n - counted});
    return any_bits >= 0;
}

/* Side bins count samples, so one that reaches no cell weighs 1. */
#define DEFINE_WEIGHTS(T) \
    INLINE void T##_weights(const char *given, const int32_t *pred, int64_t n, \
                            int32_t *restrict target, double *restrict weight) { \
        EACH(i, n) { \
            const T x = load_##T(given, i); \
            target[i] = MIN(target[i], IS_WEIGHT(x) ? INT32_MAX : BAD_WEIGHT); \
        } \
        EACH(i, n) { /* as one loop, GCC 12 does not vectorise these for Arm */ \
            const T x = load_##T(given, i); \
            weight[i] = (target[i] | pred[i]) < 0 ? (T)1 : x; \
        } \
    }
DEFINE_WEIGHTS(float)
DEFINE_WEIGHTS(double)

LOOP void read_weights(const Operand *op, const char *data, const int32_t *pred, int64_t n,
                       int32_t *restrict target, double *restrict weight) {
    float floats[BLOCK];
    double doubles[BLOCK];
    if (fits_float(op)) float_weights(as_floats(op, data, n, floats), pred, n, target, weight);
    else double_weights(as_doubles(op, data, n, doubles), pred, n, target, weight);
}

LOOP void count_block(const Batch *batch, const Block *block, Sink *sink) {
    const Plan *plan = batch->plan;
    const Operand *op = plan->operand;
    const int64_t n = block->n;
    const int32_t cells = (int32_t)plan->cells, spare = cells + SPARE, catch_all = (int32_t)plan->catch_all;
    _Alignas(CACHE_LINE) char room[BLOCK * 8];
    _Alignas(CACHE_LINE) int32_t pred[BLOCK], target[BLOCK], index[BLOCK], group[BLOCK], positions[BLOCK];
    _Alignas(CACHE_LINE) double real[BLOCK], weight[BLOCK];
    const double *amount = op[WEIGHTS].type ? weight : NULL;
    const int32_t *label = NULL;
    const int is_summed = has_four_cells(plan, sink) && !block->repeats;
    /* What the additions will not fetch ahead is fetched as it is read. */
#define FETCH(which) \
    ((is_summed || which == MASK || (which == WEIGHTS && op[GROUP].type)) && block->stride[which] == op[which].size \
         ? prefetch_lines(block->data[which], 2 * n * op[which].size, n * op[which].size) : (void)0, \
     fetch(&op[which], block->data[which], block->stride[which], n, room))

    /* Whatever keeps a sample out of the cells is gathered in `target`. */
    if (op[TARGETS].classes) read_one_hot(&op[TARGETS], block->data[TARGETS], block->stride[TARGETS], n, target);
    else read_labels(&op[TARGETS], batch->lookup, FETCH(TARGETS), n, BAD_TARGET, target);
    if (op[MASK].type && op[MASK].size == 1) {
        const char *mask = FETCH(MASK);
        EACH(i, n) target[i] = mask[i] ? target[i] : IGNORED;
    } else if (op[MASK].type) {
        const char *mask = as_doubles(&op[MASK], FETCH(MASK), n, real);
        EACH(i, n) target[i] = load_double(mask, i) != 0 ? target[i] : IGNORED;
    }
    if (op[GROUP].type) {
        read_labels(&op[GROUP], batch->lookup, FETCH(GROUP), n, BAD_GROUP, group);
        EACH(i, n) {
            target[i] = MIN(target[i], group[i] < 0 ? BAD_GROUP : INT32_MAX);
            group[i] = MAX(group[i], 0);
        }
    }
    if (op[LABEL].type) /* which needs no check */
        label = (const int32_t *)fetch(&op[LABEL], block->data[LABEL], block->stride[LABEL], n, (char *)positions);

    if (plan->most_rank) read_ranks(plan, block->data[PREDS], block->stride[PREDS], target, n, pred);
    else if (plan->store == ONE_VS_REST) check_rows(plan, block->data[PREDS], block->stride[PREDS], n, pred);
    else if (op[PREDS].classes) read_argmax(&op[PREDS], block->data[PREDS], block->stride[PREDS], n, pred);
    else if (plan->cut_kind) read_cuts(batch, FETCH(PREDS), label, n, pred);
    else read_labels(&op[PREDS], batch->lookup, FETCH(PREDS), n, BAD_PRED, pred);
    if (sink->scores) record_scores(plan, block, pred, sink);
    if (plan->is_flipped) EACH(i, n) pred[i] ^= pred[i] >= 0;
    if (catch_all && plan->checks_range) { /* a NaN is no answer, but a score out of range is a mistake */
        const char *scores = as_doubles(&op[PREDS], FETCH(PREDS), n, real);
        EACH(i, n) pred[i] = isnan(load_double(scores, i)) ? catch_all : pred[i];
    } else if (catch_all) EACH(i, n) pred[i] = pred[i] < 0 ? catch_all : pred[i];

    if (amount) read_weights(&op[WEIGHTS], FETCH(WEIGHTS), pred, n, target, weight);
    if (is_summed && sum_block(pred, target, n, sink)) return;

    /* Each sample's first table. */
    const int32_t *table = op[GROUP].type ? group : label;
    int64_t step = op[GROUP].type ? plan->group_cells : plan->table_cells;
    if (op[GROUP].type && label) {
        const int32_t labels = (int32_t)(plan->group_cells / plan->table_cells);
        EACH(i, n) group[i] = group[i] * labels + label[i];
        step = plan->table_cells;
    }
    const int32_t columns = (int32_t)plan->columns, table_cells = (int32_t)plan->table_cells;
    for (int32_t stream = 0; stream < plan->streams; stream++) {
        int32_t row[BLOCK];
        if (plan->store == ONE_VS_REST) {
            const char *scores = block->data[PREDS] + stream * op[PREDS].class_stride;
            read_cuts(batch, fetch(&op[PREDS], scores, block->stride[PREDS], n, room), NULL, n, row);
        }
        if (sink->codes) {
            record_codes(plan, (Places){table, step, pred, target, row, amount}, stream, n, sink);
            continue;
        }
        /* Only a sample's first stream reaches its side counter. */
#define LOCATE(cell) \
    if (table) LOCATE_IN(table[i] * (int32_t)step + (cell)) else LOCATE_IN(cell)
#define LOCATE_IN(cell) \
    EACH(i, n) { \
        const int32_t p = pred[i], t = target[i], worst = MIN(p, t), found = (cell); \
        index[i] = worst >= 0 ? found : spare + (stream ? 0 : worst); \
    }
        if (plan->store == DENSE) {
            LOCATE(p * columns + t)
        } else if (plan->store == CLASSWISE) { /* rows: tp, fp, fn */
            if (stream == 0) {
                LOCATE(p == t ? t : 2 * columns + t)
            } else {
                LOCATE(columns + p)
                EACH(i, n) index[i] = pred[i] == target[i] ? spare : index[i];
            }
        } else {
            LOCATE(stream * table_cells + 2 * row[i] + (t == stream))
        }
        emit(plan, sink, block, index, amount);
    }
}

const Loops LOOPS = {count_block, count_directly, sum_scores, take_runs};
