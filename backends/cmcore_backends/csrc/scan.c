#include "scan.h"

#include "add.h"
#include "argmax.h"
#include "direct.h"
#include "runs.h"

enum { SAMPLES_BETWEEN_TRIALS = 32 * BLOCK };

INLINE void emit(const Plan *plan, Sink *sink, const Block *block, const int32_t *index,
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

INLINE void count_block(const Batch *batch, const Block *block, Sink *sink) {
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

/* The loops, compiled once for each instruction set. */
typedef struct {
    void (*block)(const Batch *, const Block *, Sink *);
    int64_t (*directly)(const Plan *, const Block *, int64_t, Sink *);
} Loops;

#define DEFINE_LOOPS(name, attributes) \
    attributes static void name##_block(const Batch *batch, const Block *block, Sink *sink) { \
        count_block(batch, block, sink); \
    } \
    attributes static int64_t name##_directly(const Plan *plan, const Block *block, int64_t n, \
                                              Sink *sink) { \
        return count_directly(plan, block->data[PREDS], block->data[TARGETS], n, sink); \
    } \
    static const Loops name = {name##_block, name##_directly};

DEFINE_LOOPS(plain_loops, )
#if defined(__x86_64__)
DEFINE_LOOPS(vector_loops, __attribute__((target("avx2"))))
int has_vectors(void) { return __builtin_cpu_supports("avx2") != 0; }
#else
#define vector_loops plain_loops
int has_vectors(void) { return 0; }
#endif

void scan(const Batch *batch, int64_t begin, int64_t end, Sink *sink) {
    const Plan *plan = batch->plan;
    const int64_t inner = plan->ndim - 1, row_length = plan->shape[inner];
    const Loops *loops = batch->vectors ? &vector_loops : &plain_loops;
    const int skips = may_skip_runs(plan, sink), direct = is_direct(plan, sink);
    int64_t until_trial = 0; /* samples, before runs are looked for again */
    Runs runs;

    while (begin < end) {
        int64_t offset[OPERANDS] = {0}, rest = begin;
        for (int64_t axis = inner; axis >= 0; axis--) {
            EACH(o, OPERANDS) offset[o] += rest % plan->shape[axis] * plan->operand[o].stride[axis];
            rest /= plan->shape[axis];
        }
        const int64_t length = MIN(end - begin, row_length - begin % row_length);
        for (int64_t done = 0; done < length;) {
            Block block = {.n = MIN(BLOCK, length - done)};
            EACH(o, OPERANDS) if (plan->operand[o].type) {
                block.stride[o] = plan->operand[o].stride[inner];
                block.data[o] = batch->data[o] + (offset[o] + done * block.stride[o]);
            }
            int64_t covered = 0;
            if (skips && until_trial <= 0) {
                covered = take_runs(&block, length - done, &runs);
                if (covered < block.n * WORTHWHILE_RUN) until_trial = SAMPLES_BETWEEN_TRIALS;
                loops->block(batch, &block, sink);
            } else {
                if (direct) covered = loops->directly(plan, &block, MIN(length - done, until_trial), sink);
                if (!covered) covered = block.n, loops->block(batch, &block, sink);
                until_trial -= covered;
            }
            done += covered;
        }
        begin += length;
    }
}
