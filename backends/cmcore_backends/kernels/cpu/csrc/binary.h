/* Two classes in contiguous memory need no increments: each place of a row of samples keeps small
   sums in a vector lane. A row with any fault is left to the general loops. */
#ifndef CMCORE_BINARY_H
#define CMCORE_BINARY_H

#include "add.h"
#include "argmax.h"
#include "cuts.h"

enum { MOST_ROWS = 255 }; /* so many rows fit a byte */

INLINE uint16_t byte_sum(const uint8_t *bytes, int64_t n) {
    uint16_t sum = 0;
    EACH(i, n) sum += bytes[i];
    return sum;
}

/* Labels in bytes. */
INLINE int64_t sum_bytes(const Plan *plan, const char *preds, const char *targets, int64_t n,
                         Sink *sink, const int ignores) {
    enum { WIDTH = 32, FIRST_ROWS = 8 };
    const uint8_t ignored = (uint8_t)plan->operand[TARGETS].ignored[0];
    Sums sums = {0};
    int64_t done = 0;
    /* Rows are checked together, in stretches that start short so that a fault wastes little. */
    for (int64_t rows = FIRST_ROWS; (rows = MIN(rows, MIN((n - done) / WIDTH, MOST_ROWS))); rows *= 2) {
        uint8_t bits[WIDTH] = {0}, counted[WIDTH] = {0}, said[WIDTH] = {0}, real[WIDTH] = {0}, both[WIDTH] = {0};
        for (int64_t at = done; at < done + rows * WIDTH; at += WIDTH) {
            prefetch(preds, at + LOOKAHEAD_BYTES);
            prefetch(targets, at + LOOKAHEAD_BYTES);
            EACH(i, WIDTH) {
                const uint8_t given = load8(targets, at + i);
                const uint8_t kept = -(uint8_t)(!ignores || given != ignored);
                const uint8_t p = load8(preds, at + i) & kept, t = given & kept;
                bits[i] |= p | t, counted[i] -= kept, said[i] += p, real[i] += t, both[i] += p & t;
            }
        }
        uint8_t any_bits = 0;
        EACH(i, WIDTH) any_bits |= bits[i];
        if (any_bits > plan->operand[TARGETS].last) break;
        sums.counted += byte_sum(counted, WIDTH), sums.both += byte_sum(both, WIDTH);
        sums.preds += byte_sum(said, WIDTH), sums.targets += byte_sum(real, WIDTH);
        done += rows * WIDTH;
    }
    sums.ignored = done - sums.counted;
    add_sums(sink, sums);
    return done;
}

/* Of a 16-bit format, the largest key that does not reach the cut. */
INLINE int16_t key_below(const Operand *op, float cut) {
    const int32_t infinity = (int32_t)format_of(op).infinity;
    int32_t below = -infinity;
    for (int32_t step = 1 << 15; step; step /= 2) {
        const int32_t key = MIN(below + step, infinity);
        const uint16_t bits = (uint16_t)(key < 0 ? 0x8000 | -key : key);
        float value = 0;
        as_floats(op, (const char *)&bits, 1, &value);
        below = value < cut ? key : below;
    }
    return (int16_t)below;
}

/* Scores of one label against targets in bytes: they become bytes too, where 2 stands for an invalid one. */
LOOP int64_t sum_as_bytes(const Batch *batch, const Block *block, int32_t label, int64_t n, Sink *sink) {
    enum { PIECE = 2048 };
    const Plan *plan = batch->plan;
    const Operand *op = &plan->operand[PREDS];
    const float cut = ((const float *)batch->cuts)[plan->cut_kind == LABEL_CUTS ? label : 0];
    const Format format = format_of(op);
    const Range range = range_of(plan);
    int16_t below = 0, lowest = 0, highest = 0; /* the same, as keys of a 16-bit format */
    if (op->size == 2) {
        below = key_below(op, cut) - (cut == -INFINITY);
        lowest = plan->checks_range ? 0 : (int16_t)-format.infinity;
        highest = plan->checks_range ? key_below(op, 1) + 1 : (int16_t)format.infinity;
    }
    uint64_t found[4 + SIDE_COUNTERS] = {0}, *table = sink->table;
    int64_t done = 0;
    for (int64_t summed = PIECE; summed == PIECE && n - done >= PIECE; done += summed) {
        _Alignas(CACHE_LINE) char said[PIECE];
        const char *scores = block->data[PREDS] + done * op->size, *targets = block->data[TARGETS] + done;
        for (int64_t at = 0; at < PIECE; at += TILE) {
            prefetch_lines(scores, (at + PIECE / 2) * op->size, TILE * op->size);
            prefetch(targets, at);
            if (op->size == 2) EACH(i, TILE) {
                const int16_t key = key16(scores, at + i, format);
                said[at + i] = (char)(((key < lowest) | (key > highest)) ? 2 : key > below);
            } else EACH(i, TILE) {
                const float score = load_float(scores, at + i);
                said[at + i] = (char)(IS_WITHIN(range, score) ? score >= cut : 2);
            }
        }
        summed = plan->operand[TARGETS].ignored_count ? sum_bytes(plan, said, targets, PIECE, &(Sink){.table = found}, 1)
                                                      : sum_bytes(plan, said, targets, PIECE, &(Sink){.table = found}, 0);
    }
    EACH(cell, 4) table[4 * label + (cell ^ 2 * plan->is_flipped)] += found[cell];
    table[plan->cells + SPARE + IGNORED] += found[4 + SPARE + IGNORED];
    return done;
}

/* A row of scores at their cuts. Each byte of a place's word counts one of its four cells.
   Returns whether the row is good. */
#define DEFINE_SCORE_ROW(name, T, load, ignored_value) \
    INLINE int name(const Operand *op, const char *scores, const char *targets, const float *cuts, \
                    Range range, int64_t width, const uint32_t *before, uint32_t *restrict after) { \
        const T ignored = (T)(ignored_value); \
        const int32_t ignores = -(int32_t)op->ignored_count; \
        int32_t is_good = -1; \
        EACH(i, width) { \
            const float score = load_float(scores, i); \
            const T given = load(targets, i); \
            const int32_t is_one = -(given == 1), is_ignored = -(given == ignored) & ignores; \
            const uint32_t by_pred = score >= cuts[i] ? 1 << 16 : 1; \
            is_good &= (-(given == 0) | is_one | is_ignored) & -IS_WITHIN(range, score); \
            after[i] = before[i] + ((is_one ? by_pred << 8 : by_pred) & ~is_ignored); \
        } \
        return is_good; \
    }
DEFINE_SCORE_ROW(row_with_floats, float, load_float, load_double((const char *)op->ignored, 0))
DEFINE_SCORE_ROW(row_with8, uint8_t, load8, op->ignored[0])
DEFINE_SCORE_ROW(row_with32, uint32_t, load32, op->ignored[0])
DEFINE_SCORE_ROW(row_with64, uint64_t, load64, op->ignored[0])

/* Float scores at a threshold. A row holds each label of multilabel data equally often, or only one.
   Returns how many of the `n` samples it has counted. */
LOOP int64_t sum_scores(const Batch *batch, const Block *block, int64_t n, Sink *sink) {
    enum { LEAST_WIDTH = 128, LEAST_ROWS = 8 };
    const Plan *plan = batch->plan;
    const Operand *op = &plan->operand[TARGETS];
    const int32_t *label = (const int32_t *)block->data[LABEL];
    const int64_t period = plan->operand[LABEL].period, labels = period ? period : 1;
    const int64_t width = (LEAST_WIDTH + labels - 1) / labels * labels, most = MIN(n / width, MOST_ROWS);
    if (most < LEAST_ROWS) return 0;
    const int64_t as_bytes = period || op->size > 1 ? 0 : sum_as_bytes(batch, block, label ? *label : 0, n, sink);
    if (as_bytes) return as_bytes;

    _Alignas(CACHE_LINE) float cuts[BLOCK], wide_scores[BLOCK], wide_targets[BLOCK];
    _Alignas(CACHE_LINE) uint32_t words[2][BLOCK];
    EACH(i, width) cuts[i] = ((const float *)batch->cuts)[plan->cut_kind == LABEL_CUTS ? label[period ? i : 0] : 0];
    memset(words[0], 0, width * sizeof **words);
    int64_t rows = 0;
    for (; rows < most; rows++) {
        const int64_t score_size = plan->operand[PREDS].size;
        const char *scores = block->data[PREDS] + rows * width * score_size;
        const char *targets = block->data[TARGETS] + rows * width * op->size;
        prefetch_lines(scores, LOOKAHEAD_BYTES, width * score_size);
        prefetch_lines(targets, LOOKAHEAD_BYTES, width * op->size);
        if (score_size == 2) scores = as_floats(&plan->operand[PREDS], scores, width, wide_scores);
        if (op->size == 2) targets = as_floats(op, targets, width, wide_targets);
#define ROW(name) name(op, scores, targets, cuts, range_of(plan), width, words[rows % 2], words[!(rows % 2)])
        if (!(op->type >= FLOAT ? ROW(row_with_floats) : op->size == 1 ? ROW(row_with8)
              : op->size == 4   ? ROW(row_with32) : ROW(row_with64))) break;
    }

    uint64_t *table = sink->table;
    int64_t counted = 0;
    EACH(first, labels) {
        uint32_t counts[4] = {0};
        for (int64_t i = first; i < width; i += labels)
            EACH(cell, 4) counts[cell] += words[rows % 2][i] >> 8 * cell & 0xff;
        uint64_t *cells = table + (label ? 4 * label[first] : 0);
        EACH(cell, 4) cells[cell ^ 2 * plan->is_flipped] += counts[cell], counted += counts[cell];
    }
    table[plan->cells + SPARE + IGNORED] += rows * width - counted;
    return rows * width;
}

#endif
