/* Loads a block of raw values of any dtype and stride. Here and in the other headers, nearly
   every loop is plain C that the compiler vectorises. */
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

INLINE uint8_t load_bool(const char *data, int64_t i) { return data[i] != 0; }

/* A hint never faults, so it may point past the array; integer arithmetic keeps that legal. */
INLINE void prefetch(const char *data, int64_t offset) {
    __builtin_prefetch((const void *)((uintptr_t)data + (uintptr_t)offset));
}

INLINE void prefetch_lines(const char *data, int64_t offset, int64_t bytes) {
    for (int64_t byte = 0; byte < bytes; byte += CACHE_LINE) prefetch(data, offset + byte);
}

/* The values side by side in native byte order: in place if they already are, else in `room`. */
LOOP const char *fetch(const Operand *op, const char *data, int64_t stride, int64_t n,
                       char *restrict room) {
    if (stride == op->size && !op->swapped) return data;
#define GATHER(bits, swap) \
    UNROLL EACH(i, n) { \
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

INLINE int fits_float(const Operand *op) { return op->type >= FLOAT && op->size < 8; }

/* For an operand that `fits_float`: its values as floats, in place if they already are. */
LOOP const char *as_floats(const Operand *op, const char *data, int64_t n, float *restrict out) {
    if (op->size == 4) return data;
    if (op->type == BFLOAT) EACH(i, n) out[i] = from_bits((uint32_t)load16(data, i) << 16);
    else {
        int64_t i = 0;
#ifdef HAS_AVX2
        for (; i + 8 <= n; i += 8) _mm256_storeu_ps(out + i, _mm256_cvtph_ps(*(const __m128i_u *)(data + 2 * i)));
#endif
        for (; i < n; i++) out[i] = from_half(load16(data, i));
    }
    return (const char *)out;
}

LOOP const char *as_doubles(const Operand *op, const char *data, int64_t n, double *restrict out) {
    if (fits_float(op)) {
        float room[BLOCK];
        data = as_floats(op, data, n, room);
        EACH(i, n) out[i] = load_float(data, i);
        return (const char *)out;
    }
    if (op->type == FLOAT) return data;
    switch (op->type == BOOL ? 0 : op->type == SIGNED ? -op->size : op->size) {
        case 0: EACH(i, n) out[i] = load_bool(data, i); break;
        case 1: EACH(i, n) out[i] = load8(data, i); break;
        case 2: EACH(i, n) out[i] = load16(data, i); break;
        case 4: EACH(i, n) out[i] = load32(data, i); break;
        case 8: EACH(i, n) out[i] = load64(data, i); break;
        case -1: EACH(i, n) out[i] = (int8_t)load8(data, i); break;
        case -2: EACH(i, n) out[i] = (int16_t)load16(data, i); break;
        case -4: EACH(i, n) out[i] = (int32_t)load32(data, i); break;
        default: EACH(i, n) out[i] = (int64_t)load64(data, i);
    }
    return (const char *)out;
}

#endif
