#include "scan.h"

#include "argmax.h"

enum { RUNS = 128, TRIAL_RUNS = 8, WORTHWHILE_RUN = 24, BLOCKS_BETWEEN_TRIALS = 32 };

/* Up to BLOCK samples along the innermost axis. */
typedef struct {
    const char *data[OPERANDS];
    int64_t stride[OPERANDS];
    int64_t n;
    const int64_t *repeats; /* if set, sample i stands for this many equal ones */
} Block;

INLINE void add_ones(Sink *sink, const Block *block, const int32_t *index) {
    uint64_t *table = sink->table;
    const int64_t n = block->n, lane = sink->lane_stride;
    /* Counting needs no memory traffic of its own, so it fetches the next block meanwhile. */
    const char *preds = block->data[PREDS], *targets = block->data[TARGETS];
    const int64_t pred_stride = block->stride[PREDS], target_stride = block->stride[TARGETS];
    int64_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        prefetch(preds, (n + i) * pred_stride);
        prefetch(targets, (n + i) * target_stride);
        EACH(j, 2 * LANES) (table + j % LANES * lane)[(uint32_t)index[i + j]]++;
    }
    for (; i < n; i++) table[index[i]]++;
}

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
    else if (block->repeats) EACH(i, n) ((uint64_t *)sink->table)[index[i]] += block->repeats[i];
    else add_ones(sink, block, index);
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

static void count_block_plain(const Batch *batch, const Block *block, Sink *sink) {
    count_block(batch, block, sink);
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void count_block_vectors(const Batch *batch,
                                                                const Block *block, Sink *sink) {
    count_block(batch, block, sink);
}
int has_vectors(void) { return __builtin_cpu_supports("avx2") != 0; }
#else
#define count_block_vectors count_block_plain
int has_vectors(void) { return 0; }
#endif

/* How many of the `limit` values at `data` equal the first. */
INLINE int64_t run_length(const char *data, int64_t size, int64_t limit) {
    const int64_t bytes = (limit - 1) * size;
    int64_t same = 0;
    for (; same + 32 <= bytes; same += 32) {
        uint64_t difference = 0;
        prefetch(data, same + 1024);
        EACH(word, 4) difference |= load64(data + same, word) ^ load64(data + same + size, word);
        if (difference) break;
    }
    while (same + 8 <= bytes && load64(data + same, 0) == load64(data + same + size, 0)) same += 8;
    while (same < bytes && data[same] == data[same + size]) same++;
    return (same >> __builtin_ctzll((uint64_t)size)) + 1;
}

typedef struct {
    char values[OPERANDS][RUNS * 8];
    int64_t lengths[RUNS];
} Runs;

/* Makes `block` hold one sample for each of the next runs; returns how many samples those cover. */
static int64_t take_runs(Block *block, int64_t available, Runs *runs) {
    int64_t done = 0, count = 0, run_end[OPERANDS] = {0};
    while (done < available && count < RUNS) {
        int64_t end = available;
        EACH(o, OPERANDS) {
            const int64_t stride = block->stride[o];
            if (!stride) continue;
            const char *value = block->data[o] + done * stride;
            if (run_end[o] <= done) run_end[o] = done + run_length(value, stride, available - done);
            end = MIN(end, run_end[o]);
            EACH(byte, stride) runs->values[o][count * stride + byte] = value[byte];
        }
        runs->lengths[count++] = end - done;
        done = end;
        if (count == TRIAL_RUNS && done < count * WORTHWHILE_RUN) break;
    }
    EACH(o, OPERANDS) if (block->stride[o]) block->data[o] = runs->values[o];
    block->n = count;
    block->repeats = runs->lengths;
    return done;
}

static int may_skip_runs(const Plan *plan, const Sink *sink) {
    if (!sink->table || plan->reading != LABELS || plan->operand[WEIGHTS].type) return 0;
    EACH(o, OPERANDS) {
        const int64_t stride = plan->operand[o].stride[plan->ndim - 1];
        if (stride && stride != plan->operand[o].size) return 0;
    }
    return 1;
}

void scan(const Batch *batch, int64_t begin, int64_t end, Sink *sink) {
    const Plan *plan = batch->plan;
    const int64_t inner = plan->ndim - 1, row_length = plan->shape[inner];
    const int skips = may_skip_runs(plan, sink);
    int64_t until_trial = 0;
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
            int64_t covered = block.n;
            if (skips && until_trial-- <= 0) {
                covered = take_runs(&block, length - done, &runs);
                if (covered < block.n * WORTHWHILE_RUN) until_trial = BLOCKS_BETWEEN_TRIALS;
                else until_trial = 0;
            }
            (batch->vectors ? count_block_vectors : count_block_plain)(batch, &block, sink);
            done += covered;
        }
        begin += length;
    }
}
