/* The first largest score of each sample, or BAD_PRED if one of its scores is NaN.

   Scores are compared as integer keys that keep their order, make both zeros equal and put NaN
   on top. One maximum then finds the class and the NaN, in every float format. */
#ifndef CMCORE_ARGMAX_H
#define CMCORE_ARGMAX_H

#include "read.h"

enum { LONG_ROW = 32, ROW_PIECE = 128, ROW_LOOKAHEAD = 2048 };

#define DEFINE_ARGMAX(bits) \
    INLINE int##bits##_t key##bits(const char *data, int64_t i, int##bits##_t infinity) { \
        const int##bits##_t raw = (int##bits##_t)load##bits(data, i); \
        const int##bits##_t magnitude = raw & INT##bits##_MAX; \
        return ((raw < 0) & (magnitude <= infinity)) ? (int##bits##_t)-magnitude : magnitude; \
    } \
\
    /* Channels last: find the best piece of the row, then the place within it. */ \
    INLINE int32_t along_row##bits(const char *row, int64_t classes, int##bits##_t infinity) { \
        int##bits##_t best = INT##bits##_MIN; \
        int64_t best_start = 0; \
        const int64_t length = MIN(classes, ROW_PIECE); \
        for (int64_t next = 0; next < classes; next += ROW_PIECE) { \
            const int64_t start = MIN(next, classes - length); \
            const char *piece = row + start * (bits / 8); \
            int##bits##_t top = INT##bits##_MIN; \
            for (int64_t byte = 0; byte < length * (bits / 8); byte += CACHE_LINE) \
                prefetch(piece, ROW_LOOKAHEAD + byte); \
            EACH(i, length) { \
                const int##bits##_t key = key##bits(piece, i, infinity); \
                top = MAX(top, key); \
            } \
            best_start = top > best ? start : best_start; \
            best = MAX(best, top); \
        } \
        if (best > infinity) return BAD_PRED; \
        const char *piece = row + best_start * (bits / 8); \
        int##bits##_t first = ROW_PIECE - 1, place = 0; \
        EACH(i, length) { \
            const int##bits##_t miss = key##bits(piece, i, infinity) != best; \
            const int##bits##_t candidate = place++ | (int##bits##_t)(miss << 8); \
            first = MIN(first, candidate); \
        } \
        return (int32_t)(best_start + MIN(first, length - 1)); \
    } \
\
    INLINE void argmax##bits(const Operand *op, const char *data, int64_t stride, int64_t n, \
                             int##bits##_t infinity, char *room, int32_t *restrict code) { \
        if (op->class_stride == op->size && !op->swapped && op->classes >= LONG_ROW) { \
            EACH(i, n) code[i] = along_row##bits(data + i * stride, op->classes, infinity); \
            return; \
        } \
        /* Any other layout: take one class of the whole block at a time. */ \
        int##bits##_t best[BLOCK]; \
        EACH(i, n) best[i] = INT##bits##_MIN, code[i] = 0; \
        for (int32_t c = 0; c < op->classes; c++) { \
            const char *plane = fetch(op, data + c * op->class_stride, stride, n, room); \
            EACH(i, n) { \
                const int##bits##_t key = key##bits(plane, i, infinity), top = best[i]; \
                const int32_t wins = -(int32_t)(key > top); \
                code[i] = MAX(code[i], c & wins); \
                best[i] = MAX(top, key); \
            } \
        } \
        EACH(i, n) code[i] = best[i] > infinity ? BAD_PRED : code[i]; \
    }
DEFINE_ARGMAX(16)
DEFINE_ARGMAX(32)
DEFINE_ARGMAX(64)

LOOP void read_argmax(const Operand *op, const char *data, int64_t stride, int64_t n, char *room,
                      int32_t *restrict code) {
    if (op->size == 2) argmax16(op, data, stride, n, op->type == BFLOAT ? 0x7f80 : 0x7c00, room, code);
    else if (op->size == 4) argmax32(op, data, stride, n, 0x7f800000, room, code);
    else argmax64(op, data, stride, n, 0x7ff0000000000000, room, code);
}

#endif
