/* The most common batch by its shortest way: contiguous, consecutive labels of one integer width, or
   64-bit predictions with 8-bit targets, as argmax and image files give them. Labels with gaps
   between them take one more step, through a table of pairs. There may be contiguous float weights.

   Chunks are so short that the processor counts one while it loads the next. A chunk is checked as
   a whole, and one with any fault is left to the general loops. */
#ifndef CMCORE_DIRECT_H
#define CMCORE_DIRECT_H

#include "add.h"
#include "binary.h"
#include "labels.h"

enum { CHUNK = 64 };
enum { BY_VALUE = 1, BY_MASK }; /* how samples are left out, if any are */

/* Adds a chunk's weights, unless one is invalid. Side counters count samples, so there each weighs 1. */
#define DEFINE_WEIGHED_CHUNK(T) \
    INLINE int add_##T##_chunk(Sink *sink, const int32_t *index, int32_t cells, Ahead ahead) { \
        _Alignas(CACHE_LINE) double amount[CHUNK]; \
        int32_t are_valid = 1; \
        EACH(i, CHUNK) { \
            const T x = load_##T(ahead.third, i); \
            are_valid &= IS_WEIGHT(x); \
            amount[i] = index[i] < cells ? x : (T)1; \
        } \
        if (are_valid) add_amounts(sink, index, CHUNK, amount, ahead); \
        return are_valid; \
    }
DEFINE_WEIGHED_CHUNK(float)
DEFINE_WEIGHED_CHUNK(double)

/* `Low` holds a valid label. Read as unsigned, one below the lowest is above `last`. */
#define DEFINE_DIRECT(bits, target_bits, Low) \
    INLINE int64_t chunks##bits##_##target_bits(const Batch *batch, const Block *block, int64_t n, \
                                                Sink *sink, const int leaving, const int narrow) { \
        typedef uint##bits##_t Pred; \
        typedef uint##target_bits##_t Target; \
        const Plan *plan = batch->plan; \
        const Operand *op = plan->operand; \
        const int32_t *pairs = plan->pair_start ? batch->lookup + plan->pair_start : NULL; \
        const Low last = (Low)MIN(op[PREDS].last, op[TARGETS].last); \
        const Pred lowest = (Pred)op[TARGETS].lowest; \
        const Target ignored = (Target)(op[TARGETS].ignored[0] - (uint64_t)op[TARGETS].lowest); \
        const uint32_t columns = (uint32_t)(pairs ? plan->pair_columns : plan->columns); \
        const uint32_t cells = pairs ? columns * columns : (uint32_t)plan->cells; \
        const int64_t weight_size = op[WEIGHTS].type && !narrow ? op[WEIGHTS].size : 0; \
        _Alignas(CACHE_LINE) int32_t index[CHUNK]; \
        int64_t done = 0; \
        for (; done + CHUNK <= n; done += CHUNK) { \
            const char *ps = block->data[PREDS] + done * sizeof(Pred); \
            const char *ts = block->data[TARGETS] + done * sizeof(Target); \
            const char *mask = leaving == BY_MASK ? block->data[MASK] + done : NULL; \
            Pred any_bits = 0; \
            Low top = 0; \
            _Pragma("GCC unroll 1") /* or it runs out of registers */ \
            for (int32_t i = 0; i < CHUNK; i++) { \
                const Pred pred = load##bits(ps, i) - lowest; \
                const Target given = load##target_bits(ts, i) - (Target)lowest; \
                const int is_kept = leaving == BY_MASK ? mask[i] != 0 : !leaving || given != ignored; \
                const Low kept = -(Low)is_kept, p = (Low)pred & kept, t = (Low)given & kept; \
                const Low larger = MAX(p, t); \
                const Pred wide = bits == target_bits ? pred | given : pred; \
                any_bits |= leaving == BY_VALUE && bits == target_bits ? wide & -(Pred)is_kept : wide; \
                top = MAX(top, larger); \
                uint32_t cell = p * columns + t; \
                const uint32_t beside = cells + SIDE_COUNTERS + (uint32_t)p * LANES + (i & (LANES - 1)); \
                if (narrow) cell = p == t ? beside : cell; \
                index[i] = (int32_t)(kept ? cell : cells + SPARE + IGNORED); \
            } \
            if (top > last || (uint64_t)any_bits >> 32) break; \
            if (pairs) UNROLL EACH(i, CHUNK) index[i] = scalar(pairs[index[i]]); \
            const int64_t distance = LOOKAHEAD_BYTES / sizeof(Pred); \
            Ahead ahead = {ps, ts, sizeof(Pred), sizeof(Target), distance, NULL, 0}; \
            if (!weight_size) { \
                add_ones(sink, index, CHUNK, ahead); \
                continue; \
            } \
            ahead.third = block->data[WEIGHTS] + done * weight_size, ahead.third_stride = weight_size; \
            const int32_t sides = (int32_t)plan->cells; \
            if (!(weight_size == 4 ? add_float_chunk(sink, index, sides, ahead) \
                                   : add_double_chunk(sink, index, sides, ahead))) break; \
        } \
        return done; \
    }
DEFINE_DIRECT(8, 8, uint8_t)
DEFINE_DIRECT(16, 16, uint16_t)
DEFINE_DIRECT(32, 32, uint32_t)
DEFINE_DIRECT(64, 64, uint32_t)
DEFINE_DIRECT(64, 8, uint32_t)

/* Returns how many of the `n` samples it has counted. */
LOOP int64_t count_directly(const Batch *batch, const Block *block, int64_t n, Sink *sink) {
    const Plan *plan = batch->plan;
    const Operand *op = plan->operand;
    const int64_t size = op[PREDS].size;
    const int leaving = op[MASK].type ? BY_MASK : op[TARGETS].ignored_count ? BY_VALUE : 0;
    if (size == 1 && has_four_cells(plan, sink) && !op[TARGETS].lowest && leaving != BY_MASK && !plan->pair_start) {
        const char *preds = block->data[PREDS], *targets = block->data[TARGETS];
        return leaving ? sum_bytes(plan, preds, targets, n, sink, 1) : sum_bytes(plan, preds, targets, n, sink, 0);
    }
#define FORM(widths, leaving) \
    (sink->carries && !plan->pair_start ? chunks##widths(batch, block, n, sink, leaving, 1) \
                                        : chunks##widths(batch, block, n, sink, leaving, 0))
#define WIDTHS(widths) \
    (leaving == BY_MASK ? FORM(widths, BY_MASK) : leaving ? FORM(widths, BY_VALUE) : FORM(widths, 0))
    if (size != op[TARGETS].size) return WIDTHS(64_8);
    return size == 1 ? WIDTHS(8_8) : size == 2 ? WIDTHS(16_16) : size == 4 ? WIDTHS(32_32) : WIDTHS(64_64);
}

#endif
