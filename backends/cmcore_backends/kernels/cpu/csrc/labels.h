/* Turns a block of labels into class codes. */
#ifndef CMCORE_LABELS_H
#define CMCORE_LABELS_H

#include "read.h"

/* Reads the first of some 64-bit labels, and says how many. Compilers take twice the shuffles. */
INLINE int64_t wide_labels(const Operand *op, const char *data, int64_t n, int32_t bad, int32_t *code) {
    int64_t i = 0;
#ifdef HAS_AVX2
    const __m256i lowest = _mm256_set1_epi64x(op->lowest), last = _mm256_set1_epi32((int)op->last);
    const __m256i shift = _mm256_set1_epi32((int)op->shift), if_bad = _mm256_set1_epi32(bad);
    for (; i + 8 <= n; i += 8) {
        const __m256i_u *at = (const __m256i_u *)(data + 8 * i);
        const __m256 a = (__m256)_mm256_sub_epi64(at[0], lowest), b = (__m256)_mm256_sub_epi64(at[1], lowest);
        const __m256i low = (__m256i)_mm256_shuffle_ps(a, b, 0x88), high = (__m256i)_mm256_shuffle_ps(a, b, 0xdd);
        const __m256i excess = high | (_mm256_min_epu32(low, last) ^ low);
        const __m256i is_good = _mm256_cmpeq_epi32(excess, _mm256_setzero_si256());
        const __m256i found = _mm256_blendv_epi8(if_bad, _mm256_add_epi32(low, shift), is_good);
        *(__m256i_u *)(code + i) = _mm256_permute4x64_epi64(found, 0xd8);
    }
#else
    (void)op, (void)data, (void)n, (void)bad, (void)code;
#endif
    return i;
}

/* In unsigned arithmetic, a label below the lowest is far above the last. */
#define DEFINE_INTEGER_LABELS(name, T, load) \
    INLINE void name(const Operand *op, const char *data, int64_t n, int32_t bad, \
                     int32_t *restrict code) { \
        const T lowest = (T)op->lowest; \
        const uint32_t last = (uint32_t)op->last, shift = (uint32_t)op->shift; \
        for (int64_t i = sizeof(T) == 8 ? wide_labels(op, data, n, bad, code) : 0; i < n; i++) { \
            const uint64_t offset = (T)(load(data, i) - lowest); \
            const uint32_t low = (uint32_t)offset, high = (uint32_t)(offset >> 32); \
            code[i] = ((low <= last) & (high == 0)) ? (int32_t)(low + shift) : bad; \
        } \
        EACH(j, op->ignored_count) { \
            const T ignored = (T)op->ignored[j]; \
            EACH(i, n) code[i] = load(data, i) == ignored ? IGNORED : code[i]; \
        } \
    }
DEFINE_INTEGER_LABELS(bool_labels, uint8_t, load_bool)
DEFINE_INTEGER_LABELS(labels8, uint8_t, load8)
DEFINE_INTEGER_LABELS(labels16, uint16_t, load16)
DEFINE_INTEGER_LABELS(labels32, uint32_t, load32)
DEFINE_INTEGER_LABELS(labels64, uint64_t, load64)

/* A label is whole if it comes back from int32 unchanged. Every class value fits there. */
#define DEFINE_FLOAT_LABELS(T, magnitude) \
    INLINE void T##_labels(const Operand *op, const char *data, int64_t n, int32_t bad, \
                           int32_t *restrict code) { \
        const uint32_t lowest = (uint32_t)op->lowest, last = (uint32_t)op->last; \
        const uint32_t shift = (uint32_t)op->shift; \
        EACH(i, n) { \
            const T x = load_##T(data, i); \
            const int32_t whole = (int32_t)(magnitude(x) < (T)0x1p31 ? x : 0); \
            const uint32_t offset = (uint32_t)whole - lowest; \
            code[i] = (((T)whole == x) & (offset <= last)) ? (int32_t)(offset + shift) : bad; \
        } \
        EACH(j, op->ignored_count) { \
            const T ignored = (T)load_double((const char *)op->ignored, j); \
            EACH(i, n) code[i] = load_##T(data, i) == ignored ? IGNORED : code[i]; \
        } \
        if (op->ignore_nan) EACH(i, n) code[i] = isnan(load_##T(data, i)) ? IGNORED : code[i]; \
    }
DEFINE_FLOAT_LABELS(float, fabsf)
DEFINE_FLOAT_LABELS(double, fabs)

/* Keeps its loop from being vectorised, which makes looking up slower. */
INLINE int32_t scalar(int32_t value) {
    __asm__("" : "+r"(value));
    return value;
}

LOOP void read_labels(const Operand *op, const int32_t *lookup, const char *data, int64_t n,
                      int32_t bad, int32_t *restrict code) {
    float room[BLOCK];
    if (fits_float(op)) float_labels(op, as_floats(op, data, n, room), n, bad, code);
    else if (op->type == FLOAT) double_labels(op, data, n, bad, code);
    else if (op->type == BOOL) bool_labels(op, data, n, bad, code);
    else if (op->size == 1) labels8(op, data, n, bad, code);
    else if (op->size == 2) labels16(op, data, n, bad, code);
    else if (op->size == 4) labels32(op, data, n, bad, code);
    else labels64(op, data, n, bad, code);

    if (!op->lookup_start) return;
    const int32_t *restrict table = lookup + op->lookup_start;
    const uint32_t hash = (uint32_t)op->hash, hash_shift = (uint32_t)op->hash_shift;
    if (!hash) UNROLL EACH(i, n) code[i] = scalar(table[code[i]]);
    else UNROLL EACH(i, n) {
        const int32_t *pair = table + 2 * (uint64_t)((uint32_t)code[i] * hash >> hash_shift);
        const int32_t found = scalar(pair[1]);
        code[i] = pair[0] == code[i] ? found : bad;
    }
}

#endif
