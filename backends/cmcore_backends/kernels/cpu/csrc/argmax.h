/* The first largest entry along the class axis: of scores, or of a one-hot row, where it must also
   be positive and stand alone.

   Entries are compared as signed integer keys that keep their order, make both zeros equal and put
   NaN on top. One maximum then finds the class and the NaN, in every format. */
#ifndef CMCORE_ARGMAX_H
#define CMCORE_ARGMAX_H

#include "read.h"

enum { LONG_ROW = 48, ROW_PIECE = 128, ROW_LOOKAHEAD = 2048, TILE = 64, PLANES_AHEAD = 2 };

typedef struct {
    int64_t type;
    int64_t infinity, zero; /* their keys; no integer is above `infinity` */
} Format;

INLINE Format format_of(const Operand *op) {
    const int64_t largest = INT64_MAX >> (64 - 8 * op->size);
    if (op->type < FLOAT) return (Format){op->type, largest, op->type == UNSIGNED ? ~largest : 0};
    const int64_t half = op->type == BFLOAT ? 0x7f80 : 0x7c00;
    return (Format){FLOAT, op->size == 2 ? half : op->size == 4 ? 0x7f800000 : 0x7ff0000000000000, 0};
}

/* `second` is the largest key beside the one at `place`. Only one-hot rows need it. */
#define VERDICT(Key, place, best, second) \
    ((best) > (Key)format.infinity ? if_nan \
     : one_hot && (((best) <= (Key)format.zero) | ((second) == (best))) ? BAD_TARGET : (place))

#define DEFINE_ARGMAX(bits, Key, Place) \
    INLINE Key key##bits(const char *data, int64_t i, Format format) { \
        const Key raw = (Key)load##bits(data, i), magnitude = raw & INT##bits##_MAX; \
        if (bits == 8 && format.type == BOOL) return raw != 0; \
        if (bits == 8 || format.type != FLOAT) return raw ^ (Key)format.zero; \
        return ((raw < 0) & (magnitude <= (Key)format.infinity)) ? (Key)-magnitude : magnitude; \
    } \
\
    /* Many classes side by side: find the best piece of the row, then the place within it. */ \
    INLINE int32_t along_row##bits(const char *row, int64_t classes, Format format, int32_t if_nan, \
                                   const int one_hot) { \
        Key best = INT##bits##_MIN; \
        int64_t best_start = 0; \
        const int64_t length = MIN(classes, ROW_PIECE); \
        for (int64_t next = 0; next < classes; next += ROW_PIECE) { \
            const int64_t start = MIN(next, classes - length); \
            const char *piece = row + start * (bits / 8); \
            Key top = INT##bits##_MIN; \
            prefetch_lines(piece, ROW_LOOKAHEAD, length * (bits / 8)); \
            EACH(i, length) { \
                const Key key = key##bits(piece, i, format); \
                top = MAX(top, key); \
            } \
            best_start = top > best ? start : best_start; \
            best = MAX(best, top); \
        } \
        const char *piece = row + best_start * (bits / 8); \
        Place first = ROW_PIECE - 1, place = 0; \
        EACH(i, length) { \
            const Place miss = key##bits(piece, i, format) != best; \
            const Place candidate = place++ | (Place)(miss << 8); \
            first = MIN(first, candidate); \
        } \
        int32_t equal = 0; \
        if (one_hot) EACH(i, classes) equal += key##bits(row, i, format) == best; \
        const int32_t found = (int32_t)(best_start + MIN(first, length - 1)); \
        return VERDICT(Key, found, best, equal > 1 ? best : (Key)format.zero); \
    } \
\
    /* One class of a tile of samples against the best so far. */ \
    INLINE void contend##bits(const char *plane, int64_t stride, int64_t n, int32_t c, Format format, \
                              Key *restrict best, Key *restrict second, int32_t *restrict code, \
                              const int one_hot) { \
        EACH(i, n) { \
            const Key key = key##bits(plane + i * stride, 0, format), top = best[i]; \
            const Key loser = MIN(key, top); \
            const int32_t wins = -(int32_t)(key > top); \
            if (one_hot) second[i] = MAX(second[i], loser); \
            code[i] = MAX(code[i], c & wins); \
            best[i] = MAX(top, key); \
        } \
    } \
\
    INLINE void argmax##bits(const Operand *op, const char *data, int64_t stride, int64_t n, \
                             int32_t if_nan, int32_t *restrict code, const int one_hot) { \
        const Format format = format_of(op); \
        const int64_t classes = op->classes, size = bits / 8; \
        const int is_in_rows = op->class_stride == size && !op->swapped; \
        if (is_in_rows && classes >= LONG_ROW) { \
            EACH(i, n) code[i] = along_row##bits(data + i * stride, classes, format, if_nan, one_hot); \
            return; \
        } \
        _Alignas(CACHE_LINE) Key best[BLOCK], second[BLOCK]; \
        EACH(i, n) best[i] = INT##bits##_MIN, code[i] = 0; \
        if (one_hot) EACH(i, n) second[i] = INT##bits##_MIN; \
        /* Either way, memory is read in its own order, and each step fetches as much as it reads. */ \
        if (is_in_rows) TILES(at, length) EACH(c, classes) { \
            const char *tile = data + at * stride; \
            prefetch_lines(tile, TILE * (stride + c * size), TILE * size); \
            contend##bits(tile + c * size, stride, length, (int32_t)c, format, best + at, second + at, \
                          code + at, one_hot); \
        } else EACH(c, classes) { \
            _Alignas(CACHE_LINE) char room[BLOCK * (bits / 8)]; \
            const char *plane = fetch(op, data + c * op->class_stride, stride, n, room); \
            const int64_t next = c + PLANES_AHEAD; \
            const int64_t ahead = next % classes * op->class_stride + next / classes * n * stride; \
            TILES(at, length) { \
                prefetch_lines(data, ahead + at * stride, TILE * size); \
                contend##bits(plane + at * size, size, length, (int32_t)c, format, best + at, \
                              second + at, code + at, one_hot); \
            } \
        } \
        EACH(i, n) code[i] = VERDICT(Key, code[i], best[i], second[i]); \
    }
#define TILES(at, length) \
    for (int64_t at = 0, length; (length = MIN(TILE, n - at)) > 0; at += TILE)
DEFINE_ARGMAX(8, int8_t, int16_t)
DEFINE_ARGMAX(16, int16_t, int16_t)
DEFINE_ARGMAX(32, int32_t, int32_t)
DEFINE_ARGMAX(64, int64_t, int64_t)

#define ARGMAX_OF_ANY_WIDTH(if_nan, one_hot) \
    if (op->size == 1) argmax8(op, data, stride, n, if_nan, code, one_hot); \
    else if (op->size == 2) argmax16(op, data, stride, n, if_nan, code, one_hot); \
    else if (op->size == 4) argmax32(op, data, stride, n, if_nan, code, one_hot); \
    else argmax64(op, data, stride, n, if_nan, code, one_hot)

LOOP void read_argmax(const Operand *op, const char *data, int64_t stride, int64_t n,
                      int32_t *restrict code) {
    ARGMAX_OF_ANY_WIDTH(BAD_PRED, 0);
}

LOOP void read_one_hot(const Operand *op, const char *data, int64_t stride, int64_t n,
                       int32_t *restrict code) {
    ARGMAX_OF_ANY_WIDTH(op->ignore_nan ? IGNORED : BAD_TARGET, 1);
    EACH(j, op->ignored_count) EACH(i, n) code[i] = code[i] == (int32_t)op->ignored[j] ? IGNORED : code[i];
}

#endif
