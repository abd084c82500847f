/* Turns a block of raw values into class codes. Every loop is plain C that the compiler
   vectorises. */
#ifndef CMCORE_READ_H
#define CMCORE_READ_H

#include <math.h>
#include <string.h>

#include "plan.h"

#define INLINE static inline __attribute__((always_inline))
#define LOOP static __attribute__((noinline, unused)) /* inlining it would only slow the build */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define UNROLL _Pragma("GCC unroll 8")
#define EACH(i, n) for (int64_t i = 0; i < (n); i++)

enum { BLOCK = 1024, CACHE_LINE = 64 };

/* Arrays need not be aligned. */
#define DEFINE_LOAD(name, T) \
    INLINE T name(const char *data, int64_t i) { \
        T value; \
        memcpy(&value, data + i * (int64_t)sizeof value, sizeof value); \
        return value; \
    }
DEFINE_LOAD(load8, uint8_t)
DEFINE_LOAD(load16, uint16_t)
DEFINE_LOAD(load32, uint32_t)
DEFINE_LOAD(load64, uint64_t)
DEFINE_LOAD(load_float, float)
DEFINE_LOAD(load_double, double)

/* A hint never faults, so it may point past the array; integer arithmetic keeps that legal. */
INLINE void prefetch(const char *data, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)data + (uintptr_t)offset));
}

/* The values side by side in native byte order: in place if they already are, else in `room`. */
LOOP const char *fetch(const Operand *op, const char *data, int64_t stride, int64_t n,
                       char *restrict room) {
    if (stride == op->size && !op->swapped) return data;
#define GATHER(bits, swap) \
    EACH(i, n) { \
        uint##bits##_t value = load##bits(data + i * stride, 0); \
        if (swapped) value = swap(value); \
        memcpy(room + i * (bits / 8), &value, bits / 8); \
    }
    const int64_t swapped = op->swapped;
    switch (op->size) {
    case 1: GATHER(8, ) break;
    case 2: GATHER(16, __builtin_bswap16) break;
    case 4: GATHER(32, __builtin_bswap32) break;
    default: GATHER(64, __builtin_bswap64)
    }
    return room;
}

INLINE float from_bits(uint32_t bits) { return load_float((const char *)&bits, 0); }

INLINE float from_half(uint32_t half) {
    const uint32_t magnitude = half & 0x7fff;
    const uint32_t bias = magnitude >= 0x7c00 ? 224u << 23 : 112u << 23;
    const float value = magnitude < 0x400 ? (float)(int32_t)magnitude * 0x1p-24f
                                          : from_bits((magnitude << 13) + bias);
    return half & 0x8000 ? -value : value;
}

#define WIDEN_INTEGERS(op, data, n, out) \
    switch (op->type == BOOL ? 0 : op->type == SIGNED ? -op->size : op->size) { \
    case 0: EACH(i, n) out[i] = load8(data, i) != 0; break; \
    case 1: EACH(i, n) out[i] = load8(data, i); break; \
    case 2: EACH(i, n) out[i] = load16(data, i); break; \
    case 4: EACH(i, n) out[i] = load32(data, i); break; \
    case 8: EACH(i, n) out[i] = load64(data, i); break; \
    case -1: EACH(i, n) out[i] = (int8_t)load8(data, i); break; \
    case -2: EACH(i, n) out[i] = (int16_t)load16(data, i); break; \
    case -4: EACH(i, n) out[i] = (int32_t)load32(data, i); break; \
    default: EACH(i, n) out[i] = (int64_t)load64(data, i); \
    }

LOOP void to_doubles(const Operand *op, const char *data, int64_t n, double *restrict out) {
    if (op->type == BFLOAT) EACH(i, n) out[i] = from_bits((uint32_t)load16(data, i) << 16);
    else if (op->type != FLOAT) WIDEN_INTEGERS(op, data, n, out)
    else if (op->size == 2) EACH(i, n) out[i] = from_half(load16(data, i));
    else if (op->size == 4) EACH(i, n) out[i] = load_float(data, i);
    else EACH(i, n) out[i] = load_double(data, i);
}

/* Integer labels 0..classes-1. Read as unsigned, a negative label is above the limit. */
#define DEFINE_PLAIN_LABELS(bits) \
    INLINE void plain_labels##bits(const Operand *op, const char *data, int64_t n, int32_t bad, \
                                   int32_t *restrict code) { \
        const uint64_t largest = op->type == SIGNED ? INT##bits##_MAX : UINT##bits##_MAX; \
        const uint32_t last = (uint32_t)MIN((uint64_t)op->classes - 1, largest); \
        EACH(i, n) { \
            const uint64_t value = load##bits(data, i); \
            const uint32_t low = (uint32_t)value, high = (uint32_t)(value >> 32); \
            code[i] = ((low <= last) & (high == 0)) ? (int32_t)low : bad; \
        } \
        EACH(j, op->ignored_count) { \
            const uint##bits##_t ignored = (uint##bits##_t)op->ignored[j]; \
            EACH(i, n) code[i] = load##bits(data, i) == ignored ? IGNORED : code[i]; \
        } \
    }
DEFINE_PLAIN_LABELS(8)
DEFINE_PLAIN_LABELS(16)
DEFINE_PLAIN_LABELS(32)
DEFINE_PLAIN_LABELS(64)

INLINE int32_t find_class(const Operand *op, const int32_t *lookup, int64_t value, int32_t bad) {
    EACH(j, op->ignored_count) if (value == op->ignored[j]) return IGNORED;
    if (value < 0 && op->type == UNSIGNED) return bad;
    if (!op->lookup_length) return (uint64_t)value < (uint64_t)op->classes ? (int32_t)value : bad;
    const uint64_t offset = (uint64_t)value - (uint64_t)op->lookup_lowest;
    if (offset >= (uint64_t)op->lookup_length) return bad;
    const int32_t code = lookup[op->lookup_start + (int64_t)offset];
    return code < 0 ? bad : code;
}

LOOP void read_labels(const Operand *op, const int32_t *lookup, const char *data, int64_t n,
                      int32_t bad, int32_t *restrict code) {
    if (op->type >= FLOAT) {
        double values[BLOCK];
        to_doubles(op, data, n, values);
        EACH(i, n) {
            const double x = values[i];
            if (x >= -0x1p63 && x < 0x1p63 && (double)(int64_t)x == x)
                code[i] = find_class(op, lookup, (int64_t)x, bad);
            else
                code[i] = x != x && op->ignore_nan ? IGNORED : bad;
        }
    } else if (op->type == BOOL) {
        const int32_t no = find_class(op, lookup, 0, bad), yes = find_class(op, lookup, 1, bad);
        EACH(i, n) code[i] = load8(data, i) ? yes : no;
    } else if (op->lookup_length) {
        int64_t values[BLOCK];
        WIDEN_INTEGERS(op, data, n, values)
        EACH(i, n) code[i] = find_class(op, lookup, values[i], bad);
    } else if (op->size == 1) plain_labels8(op, data, n, bad, code);
    else if (op->size == 2) plain_labels16(op, data, n, bad, code);
    else if (op->size == 4) plain_labels32(op, data, n, bad, code);
    else plain_labels64(op, data, n, bad, code);
}

/* How many cuts each score reaches. The searches advance together, so none waits on a branch. */
LOOP void read_cuts(const double *cuts, int64_t first_step, const double *scores, int64_t n,
                    int32_t *restrict code) {
    EACH(i, n) code[i] = 0;
    for (int32_t step = (int32_t)first_step; step; step /= 2)
        EACH(i, n) code[i] += step & -(int32_t)(scores[i] >= cuts[code[i] + step - 1]);
    EACH(i, n) code[i] = scores[i] != scores[i] ? BAD_PRED : code[i];
}

#endif
