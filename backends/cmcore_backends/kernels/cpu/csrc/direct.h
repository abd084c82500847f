/* The most common batch by its shortest way: contiguous labels 0..K-1 of one integer width.

   Chunks are so short that the processor counts one while it loads the next. A chunk is checked as
   a whole, and one with any fault is left to the general loops. */
#ifndef CMCORE_DIRECT_H
#define CMCORE_DIRECT_H

#include "add.h"

enum { CHUNK = 64, CHUNK_LOOKAHEAD_BYTES = 2048 };

/* `Low` holds a valid label. Read as unsigned, a negative one is above `last`. */
#define DEFINE_DIRECT(bits, Low) \
    INLINE int64_t chunks##bits(const Plan *plan, const char *preds, const char *targets, \
                                int64_t n, Sink *sink, const int ignores, const int narrow) { \
        const Operand *op = plan->operand; \
        const Low last = (Low)MIN(op[PREDS].last, op[TARGETS].last); \
        const uint##bits##_t ignored = (uint##bits##_t)op[TARGETS].ignored[0]; \
        const uint32_t columns = (uint32_t)plan->columns, cells = (uint32_t)plan->cells; \
        _Alignas(CACHE_LINE) int32_t index[CHUNK]; \
        int64_t done = 0; \
        for (; done + CHUNK <= n; done += CHUNK) { \
            const char *ps = preds + done * (bits / 8), *ts = targets + done * (bits / 8); \
            uint##bits##_t any_bits = 0; \
            Low top = 0; \
            _Pragma("GCC unroll 1") /* or it runs out of registers */ \
            for (int32_t i = 0; i < CHUNK; i++) { \
                const uint##bits##_t pred = load##bits(ps, i), given = load##bits(ts, i); \
                const uint##bits##_t kept = -(uint##bits##_t)(!ignores || given != ignored); \
                const Low p = (Low)(pred & kept), t = (Low)(given & kept), larger = MAX(p, t); \
                any_bits |= (pred | given) & kept; \
                top = MAX(top, larger); \
                uint32_t cell = p * columns + t; \
                const uint32_t beside = cells + SIDE_BINS + (uint32_t)p * LANES + (i & (LANES - 1)); \
                if (narrow) cell = p == t ? beside : cell; \
                index[i] = (int32_t)((Low)kept ? cell : cells + SPARE + IGNORED); \
            } \
            if (top > last || (uint64_t)any_bits >> 32) break; \
            const int64_t distance = CHUNK_LOOKAHEAD_BYTES / (bits / 8); \
            add_ones(sink, index, CHUNK, (Ahead){ps, ts, bits / 8, bits / 8, distance}); \
        } \
        return done; \
    }
DEFINE_DIRECT(8, uint8_t)
DEFINE_DIRECT(16, uint16_t)
DEFINE_DIRECT(32, uint32_t)
DEFINE_DIRECT(64, uint32_t)

/* Two classes in bytes, whose sums over a chunk fit a byte too. */
INLINE int64_t sum_bytes(const Plan *plan, const char *preds, const char *targets, int64_t n,
                         Sink *sink, const int ignores) {
    enum { BYTES = 224 };
    const uint8_t ignored = (uint8_t)plan->operand[TARGETS].ignored[0];
    Sums sums = {0};
    int64_t done = 0;
    for (; done + BYTES <= n; done += BYTES) {
        uint8_t any_bits = 0, counted = 0, said = 0, true_ones = 0, both = 0;
        prefetch_lines(preds, done + CHUNK_LOOKAHEAD_BYTES, BYTES);
        prefetch_lines(targets, done + CHUNK_LOOKAHEAD_BYTES, BYTES);
        EACH(i, BYTES) {
            const uint8_t given = load8(targets, done + i);
            const uint8_t kept = -(uint8_t)(!ignores || given != ignored);
            const uint8_t p = load8(preds, done + i) & kept, t = given & kept;
            any_bits |= p | t, counted -= kept, said += p, true_ones += t, both += p & t;
        }
        if (any_bits > 1) break;
        sums.counted += counted, sums.preds += said, sums.targets += true_ones, sums.both += both;
    }
    sums.ignored = done - sums.counted;
    add_sums(sink, sums);
    return done;
}

/* Returns how many of the `n` samples it has counted. */
LOOP int64_t count_directly(const Plan *plan, const Block *block, int64_t n, Sink *sink) {
    const char *preds = block->data[PREDS], *targets = block->data[TARGETS];
#define FORM(bits, ignores) \
    (sink->carries ? chunks##bits(plan, preds, targets, n, sink, ignores, 1) \
                   : chunks##bits(plan, preds, targets, n, sink, ignores, 0))
#define WIDTH(bits) (plan->operand[TARGETS].ignored_count ? FORM(bits, 1) : FORM(bits, 0))
    const int64_t size = plan->operand[PREDS].size;
    if (size == 1 && has_four_cells(plan, sink))
        return plan->operand[TARGETS].ignored_count ? sum_bytes(plan, preds, targets, n, sink, 1)
                                                    : sum_bytes(plan, preds, targets, n, sink, 0);
    return size == 1 ? WIDTH(8) : size == 2 ? WIDTH(16) : size == 4 ? WIDTH(32) : WIDTH(64);
}

#endif
