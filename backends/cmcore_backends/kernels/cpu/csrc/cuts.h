/* How many cuts each score reaches, or BAD_PRED for one that is NaN or out of range.

   The cuts are floats where the scores fit one, and doubles otherwise. EVEN_CUTS are followed by
   the inverse of their spacing. ANY_CUTS are padded with NaN to one less than a power of two.
   GUIDED_CUTS are floats, followed by a NaN and the guide that tables.py describes. */
#ifndef CMCORE_CUTS_H
#define CMCORE_CUTS_H

#include "labels.h"

typedef struct {
    float lowest, highest;
} Range;

INLINE Range range_of(const Plan *plan) {
    return plan->checks_range ? (Range){0, 1} : (Range){-INFINITY, INFINITY};
}

#define IS_WITHIN(range, score) ((int)((score) >= (range).lowest) & ((score) <= (range).highest))

#define DEFINE_CUTS(T) \
    INLINE void T##_cuts(const Plan *plan, const T *restrict cuts, const char *scores, \
                         const int32_t *label, int64_t n, int32_t *restrict code) { \
        const T first = cuts[0]; \
        const Range range = range_of(plan); \
        if (plan->cut_kind == ONE_CUT) { \
            EACH(i, n) code[i] = IS_WITHIN(range, load_##T(scores, i)) ? load_##T(scores, i) >= first : BAD_PRED; \
            return; \
        } \
        if (plan->cut_kind == LABEL_CUTS) { \
            EACH(i, n) code[i] = load_##T(scores, i) >= cuts[label[i]]; \
        } else if (plan->cut_kind == EVEN_CUTS) { /* find the nearest cut, and ask only that one */ \
            const T scale = cuts[plan->cut_count], last = (T)(plan->cut_count - 1); \
            EACH(i, n) { \
                const T place = (load_##T(scores, i) - first) * scale + (T)0.5; \
                const T above = place > 0 ? place : 0; \
                code[i] = (int32_t)(above < last ? above : last); \
            } \
            EACH(i, n) code[i] += load_##T(scores, i) >= cuts[code[i]]; \
        } else if (plan->cut_kind == GUIDED_CUTS) { /* look up the only cut that is in doubt */ \
            const uint32_t *guide = (const uint32_t *)(cuts + plan->cut_count + 1); \
            /* In steps, so that no load waits for another, and the arithmetic is vectorised. */ \
            T doubted[BLOCK]; \
            UNROLL EACH(i, n) code[i] = scalar((int32_t)guide[load32(scores, i) >> 16]); \
            EACH(i, n) code[i] = (code[i] >> 5) + (int32_t)((load32(scores, i) & 0xffff) >> (code[i] & 31)); \
            UNROLL EACH(i, n) code[i] = scalar((int32_t)guide[code[i]]); \
            UNROLL EACH(i, n) doubted[i] = cuts[scalar(code[i])]; \
            EACH(i, n) code[i] += load_##T(scores, i) >= doubted[i]; \
        } else { /* the searches advance together, so none waits on a branch */ \
            EACH(i, n) code[i] = 0; \
            for (int32_t step = 1 << (63 - __builtin_clzll(plan->cut_count)); step; step /= 2) \
                EACH(i, n) code[i] += step & -(int32_t)(load_##T(scores, i) >= cuts[code[i] + step - 1]); \
        } \
        EACH(i, n) code[i] = IS_WITHIN(range, load_##T(scores, i)) ? code[i] : BAD_PRED; \
    }
DEFINE_CUTS(float)
DEFINE_CUTS(double)

LOOP void read_cuts(const Batch *batch, const char *data, const int32_t *label, int64_t n,
                    int32_t *restrict code) {
    const Plan *plan = batch->plan;
    const Operand *op = &plan->operand[PREDS];
    float floats[BLOCK];
    double doubles[BLOCK];
    if (fits_float(op)) float_cuts(plan, batch->cuts, as_floats(op, data, n, floats), label, n, code);
    else double_cuts(plan, batch->cuts, as_doubles(op, data, n, doubles), label, n, code);
}

/* Sets the code of each of these scores that is NaN or out of range, and says whether any was. */
LOOP int mark_invalid(const Plan *plan, const char *data, int64_t stride, int64_t n, int32_t *restrict code) {
    const Operand *op = &plan->operand[PREDS];
    const Range range = range_of(plan);
    _Alignas(CACHE_LINE) char room[BLOCK * 8];
    float floats[BLOCK];
    double doubles[BLOCK];
    int32_t any_bits = 0;
    data = fetch(op, data, stride, n, room);
#define MARK_RANGE(T, converted) \
    const char *scores = (converted); \
    EACH(i, n) any_bits |= code[i] = IS_WITHIN(range, load_##T(scores, i)) ? code[i] : BAD_PRED;
    if (fits_float(op)) {
        MARK_RANGE(float, as_floats(op, data, n, floats))
    } else {
        MARK_RANGE(double, as_doubles(op, data, n, doubles))
    }
    return any_bits < 0;
}

/* For samples with a score for each class: 0 if all of those are valid, and otherwise BAD_PRED. */
LOOP void check_rows(const Plan *plan, const char *data, int64_t stride, int64_t n, int32_t *restrict code) {
    const Operand *op = &plan->operand[PREDS];
    memset(code, 0, n * sizeof *code);
    if (op->class_stride == op->size && stride == op->classes * op->size) { /* then read them as they lie */
        int32_t unused[BLOCK] = {0}, is_any_invalid = 0;
        for (int64_t at = 0; at < n * op->classes && !is_any_invalid; at += BLOCK)
            is_any_invalid = mark_invalid(plan, data + at * op->size, op->size, MIN(BLOCK, n * op->classes - at), unused);
        if (!is_any_invalid) return;
    }
    EACH(c, op->classes) mark_invalid(plan, data + c * op->class_stride, stride, n, code);
}

#endif
