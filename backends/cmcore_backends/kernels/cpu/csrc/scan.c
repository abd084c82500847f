#include "scan.h"

enum { SAMPLES_BETWEEN_TRIALS = 32 * BLOCK, WORTHWHILE_SUM = 4 * BLOCK };

#ifdef __x86_64__
int has_vectors(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"); }
#else
#define avx2_loops plain_loops
int has_vectors(void) { return 0; }
#endif

static int has_contiguous_labels(const Plan *plan, const Sink *sink) {
    if (!sink->table || plan->cut_kind) return 0;
    EACH(o, OPERANDS) {
        const Operand *op = &plan->operand[o];
        const int64_t stride = op->stride[plan->ndim - 1];
        if (op->classes || op->period || (stride && stride != op->size)) return 0;
    }
    return 1;
}

/* Whether direct.h can take a batch of contiguous labels. */
static int is_direct(const Plan *plan) {
    const Operand *op = plan->operand, *weights = &op[WEIGHTS];
    const int has_mask = op[MASK].type != ABSENT;
    const int are_plain_floats = weights->type == FLOAT && weights->size >= 4 && !weights->swapped;
    if (weights->type && !(are_plain_floats && weights->stride[plan->ndim - 1])) return 0;
    if (plan->store != DENSE || op[GROUP].type || op[LABEL].type) return 0;
    if (op[TARGETS].ignored_count + has_mask > 1) return 0;
    if (has_mask && op[MASK].stride[plan->ndim - 1] != 1) return 0;
    if (op[PREDS].size != op[TARGETS].size && (op[PREDS].size != 8 || op[TARGETS].size != 1)) return 0;
    for (int o = PREDS; o <= TARGETS; o++) {
        if (op[o].type >= FLOAT || op[o].swapped) return 0;
        if (op[o].lowest != op[PREDS].lowest || op[o].shift || (op[o].lookup_start && !plan->pair_start)) return 0;
        if (op[o].stride[plan->ndim - 1] != op[o].size) return 0;
    }
    return 1;
}

/* Whether binary.h can take a batch of scores. */
static int may_sum_scores(const Plan *plan, const Sink *sink) {
    const Operand *op = plan->operand, *scores = &op[PREDS], *targets = &op[TARGETS];
    if (!sink->table || sink->carries || plan->store != DENSE || op[MASK].type || op[WEIGHTS].type) return 0;
    if (plan->cut_kind != ONE_CUT && plan->cut_kind != LABEL_CUTS) return 0;
    if (op[GROUP].type || plan->table_cells != 4 || op[LABEL].period > BLOCK) return 0;
    if (!op[LABEL].period && op[LABEL].stride[plan->ndim - 1]) return 0;
    for (int o = PREDS; o <= TARGETS; o++)
        if (op[o].classes || op[o].swapped || op[o].stride[plan->ndim - 1] != op[o].size) return 0;
    if (!fits_float(scores) || targets->size == (targets->type < FLOAT ? 2 : 8)) return 0;
    return !targets->lowest && targets->last == 1 && !targets->shift && !targets->lookup_start &&
           targets->ignored_count <= 1;
}

void scan(const Batch *batch, int64_t begin, int64_t end, Sink *sink) {
    const Plan *plan = batch->plan;
    const int64_t inner = plan->ndim - 1, row_length = plan->shape[inner];
    const Loops *loops = batch->vectors ? &avx2_loops : &plain_loops;
    const int is_weighted = plan->operand[WEIGHTS].type != ABSENT, contiguous = has_contiguous_labels(plan, sink);
    const int skips = contiguous && !is_weighted, direct = contiguous && is_direct(plan);
    const int sums_scores = may_sum_scores(plan, sink);
    /* Sums are as quick as any run. */
    const int is_summed = direct && has_four_cells(plan, sink) && !plan->operand[MASK].type && !plan->pair_start;
    /* Samples, before runs, or sums of scores, are tried again. */
    int64_t until_trial = is_summed || is_weighted || row_length < BLOCK / 2 ? INT64_MAX : 0;
    /* Planes of scores like long blocks. Short ones mix reading and counting more finely. */
    const int64_t most = plan->operand[PREDS].classes ? BLOCK : has_four_cells(plan, sink) ? BLOCK / 4 : BLOCK / 2;
    Runs runs;

    while (begin < end) {
        int64_t offset[OPERANDS] = {0}, rest = begin;
        for (int64_t axis = inner; axis >= 0; axis--) {
            EACH(o, OPERANDS) offset[o] += rest % plan->shape[axis] * plan->operand[o].stride[axis];
            rest /= plan->shape[axis];
        }
        const int64_t length = MIN(end - begin, row_length - begin % row_length);
        for (int64_t done = 0; done < length;) {
            Block block = {.n = MIN(most, length - done)};
            EACH(o, OPERANDS) if (plan->operand[o].type) {
                const int64_t period = plan->operand[o].period;
                block.stride[o] = plan->operand[o].stride[inner];
                block.data[o] = batch->data[o] + (period ? (begin + done) % period * block.stride[o]
                                                         : offset[o] + done * block.stride[o]);
            }
            int64_t covered = 0;
            if (skips && until_trial <= 0) {
                covered = loops->take_runs(&block, length - done, &runs);
                if (covered < block.n * WORTHWHILE_RUN) until_trial = SAMPLES_BETWEEN_TRIALS;
                loops->block(batch, &block, sink);
            } else {
                if (direct) covered = loops->directly(batch, &block, MIN(length - done, until_trial), sink);
                if (sums_scores && until_trial <= 0) {
                    covered = loops->sum_scores(batch, &block, length - done, sink);
                    if (covered < WORTHWHILE_SUM) until_trial = SAMPLES_BETWEEN_TRIALS;
                }
                if (!covered) covered = block.n, loops->block(batch, &block, sink);
                until_trial -= covered;
            }
            done += covered;
        }
        begin += length;
    }
}
