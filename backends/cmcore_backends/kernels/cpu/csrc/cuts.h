/* How many cuts each score reaches, or BAD_PRED for NaN.

   The cuts are floats where the scores fit one, and doubles otherwise. EVEN_CUTS are followed by
   the inverse of their spacing. ANY_CUTS are padded with NaN to one less than a power of two.
   GUIDED_CUTS are floats, followed by a NaN and the guide that tables.py describes. */
#ifndef CMCORE_CUTS_H
#define CMCORE_CUTS_H

#include "labels.h"

#define DEFINE_CUTS(T) \
    INLINE void T##_cuts(const Plan *plan, const T *restrict cuts, const char *scores, \
                         const int32_t *label, int64_t n, int32_t *restrict code) { \
        const T first = cuts[0]; \
        if (plan->cut_kind == ONE_CUT) { \
            EACH(i, n) code[i] = isnan(load_##T(scores, i)) ? BAD_PRED : load_##T(scores, i) >= first; \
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
            UNROLL EACH(i, n) { \
                const uint32_t bits = load32(scores, i), entry = guide[bits >> 16]; \
                const int32_t reached = (int32_t)guide[(entry >> 5) + ((bits & 0xffff) >> (entry & 31))]; \
                code[i] = scalar(reached + (load_##T(scores, i) >= cuts[reached])); \
            } \
        } else { /* the searches advance together, so none waits on a branch */ \
            EACH(i, n) code[i] = 0; \
            for (int32_t step = 1 << (63 - __builtin_clzll(plan->cut_count)); step; step /= 2) \
                EACH(i, n) code[i] += step & -(int32_t)(load_##T(scores, i) >= cuts[code[i] + step - 1]); \
        } \
        EACH(i, n) code[i] = isnan(load_##T(scores, i)) ? BAD_PRED : code[i]; \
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

#endif
