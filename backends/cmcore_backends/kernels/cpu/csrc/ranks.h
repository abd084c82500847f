/* How many scores of a sample come before its target's: the larger ones, and equal ones of a lower
   class. It needs no sort. Scores are compared by the keys of argmax.h. */
#ifndef CMCORE_RANKS_H
#define CMCORE_RANKS_H

#include "argmax.h"

/* Past a row of 1,000 floats, so that the next target's score is there before its row begins. */
enum { RANK_LOOKAHEAD = 6144 };

#define DEFINE_RANKS(bits, Key, Count) \
    /* Of the classes begin..end-1 side by side, those with a key above `bar`. Against one bar, \
       flipping some bits orders floats well enough, and their magnitudes show a NaN. */ \
    INLINE int32_t count_above##bits(const char *row, int64_t begin, int64_t end, Key bar, Format format, \
                                     Key *top) { \
        int32_t above = 0; \
        Key best = *top; \
        const int is_below_zero = format.type == FLOAT && bar < 0; \
        const Key flip = is_below_zero ? INT##bits##_MAX : (Key)format.zero, least = (Key)(bar - is_below_zero); \
        for (int64_t start = begin; start < end; start += ROW_PIECE) { \
            const int64_t length = MIN(ROW_PIECE, end - start); \
            const char *piece = row + start * (bits / 8); \
            Count count = 0; \
            prefetch_lines(piece, RANK_LOOKAHEAD, length * (bits / 8)); \
            EACH(i, length) { \
                const Key raw = (Key)load##bits(piece, i), magnitude = raw & INT##bits##_MAX; \
                count += (bits == 8 ? key##bits(piece, i, format) : (Key)(raw ^ flip)) > least; \
                best = MAX(best, magnitude); \
            } \
            above += (int32_t)count; \
        } \
        *top = best; \
        return above; \
    } \
\
    INLINE void ranks##bits(const Operand *op, const char *data, int64_t stride, const int32_t *target, \
                            int64_t n, int32_t *restrict rank) { \
        const Format format = format_of(op); \
        const int64_t classes = op->classes, size = bits / 8; \
        const int is_in_rows = op->class_stride == size && !op->swapped; \
        _Alignas(CACHE_LINE) Key own[BLOCK], top[BLOCK]; \
        _Alignas(CACHE_LINE) char room[BLOCK * (bits / 8)]; \
        if (is_in_rows && classes >= LONG_ROW) EACH(i, n) { \
            const char *row = data + i * stride; \
            const int64_t t = MAX(target[i], 0); \
            const Key key = key##bits(row, t, format); \
            const int is_lowest = key == INT##bits##_MIN; \
            top[i] = key; \
            rank[i] = count_above##bits(row, 0, t, is_lowest ? key : key - 1, format, &top[i]); \
            rank[i] = (is_lowest ? (int32_t)t : rank[i]) + count_above##bits(row, t, classes, key, format, &top[i]); \
        } else { \
            EACH(i, n) { \
                const char *score = data + i * stride + MAX(target[i], 0) * op->class_stride; \
                own[i] = top[i] = key##bits(op->swapped ? fetch(op, score, size, 1, room) : score, 0, format); \
                rank[i] = 0; \
            } \
            EACH(c, classes) { \
                const char *plane = fetch(op, data + c * op->class_stride, stride, n, room); \
                const int64_t next = is_in_rows ? n * (stride + c * size) : c * op->class_stride + n * stride; \
                prefetch_lines(data, next, n * size); \
                EACH(i, n) { \
                    const Key key = key##bits(plane, i, format); \
                    rank[i] += (key > own[i]) | ((key == own[i]) & ((int32_t)c < target[i])); \
                    top[i] = MAX(top[i], key); \
                } \
            } \
        } \
        EACH(i, n) rank[i] = top[i] > (Key)format.infinity ? BAD_PRED : rank[i]; \
    }
DEFINE_RANKS(8, int8_t, int16_t)
DEFINE_RANKS(16, int16_t, int16_t)
DEFINE_RANKS(32, int32_t, int32_t)
DEFINE_RANKS(64, int64_t, int64_t)

LOOP void read_ranks(const Plan *plan, const char *data, int64_t stride, const int32_t *target, int64_t n,
                     int32_t *restrict rank) {
    const Operand *op = &plan->operand[PREDS];
    const int32_t most = (int32_t)plan->most_rank;
    if (op->size == 1) ranks8(op, data, stride, target, n, rank);
    else if (op->size == 2) ranks16(op, data, stride, target, n, rank);
    else if (op->size == 4) ranks32(op, data, stride, target, n, rank);
    else ranks64(op, data, stride, target, n, rank);
    EACH(i, n) rank[i] = MIN(rank[i], most);
}

#endif
