/* Segmentation masks repeat one pair of labels many times. Each such run is counted at once. */
#ifndef CMCORE_RUNS_H
#define CMCORE_RUNS_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "read.h"
#include "scan.h"

enum { RUN_PIECE = 256, RUN_LOOKAHEAD = 4096, STARTS_AT_ONCE = 4 };

/* Marks each of the `n` values at `data` that differs from the one before it. */
INLINE void mark_changes(const char *data, int64_t size, int64_t n, uint8_t *restrict marks) {
#define MARK(bits) EACH(i, n) marks[i] |= -(uint8_t)(load##bits(data, i) != load##bits(data, i - 1))
    prefetch_lines(data, RUN_LOOKAHEAD, n * size);
    if (size == 1) MARK(8);
    else if (size == 2) MARK(16);
    else if (size == 4) MARK(32);
    else MARK(64);
}

/* One bit for each of 64 marks. */
INLINE uint64_t marks_as_bits(const uint8_t *marks) {
    uint64_t bits = 0;
#ifdef __SSE2__ /* every x86-64 processor has it */
    UNROLL EACH(i, 4) bits |= (uint64_t)_mm_movemask_epi8(_mm_load_si128((const __m128i *)marks + i)) << 16 * i;
#else
    EACH(i, 64) bits |= (uint64_t)(marks[i] & 1) << i;
#endif
    return bits;
}

/* Appends the places of the bits. It writes a few more than there are, to save branches. */
INLINE int64_t append_starts(uint64_t bits, int32_t offset, int32_t *starts, int64_t count) {
    const int64_t end = count + __builtin_popcountll(bits);
    do {
        UNROLL EACH(i, STARTS_AT_ONCE) {
            starts[count + i] = offset + __builtin_ctzll(bits | 1ull << 63);
            bits &= bits - 1;
        }
        count += STARTS_AT_ONCE;
    } while (bits);
    return end;
}

/* Makes `block` hold one sample for each of the next runs; returns how many samples those cover. */
LOOP int64_t take_runs(Block *block, int64_t available, Runs *restrict runs) {
    int32_t starts[BLOCK + STARTS_AT_ONCE];
    int64_t done = 1, count = 1;
    starts[0] = 0;
    while (done < available && count + RUN_PIECE <= BLOCK) {
        const int64_t n = MIN(RUN_PIECE, available - done);
        _Alignas(CACHE_LINE) uint8_t marks[RUN_PIECE];
        UNROLL EACH(i, RUN_PIECE / 32) memset(marks + 32 * i, 0, 32); /* one call would be slower */
        EACH(o, OPERANDS) if (block->stride[o])
            mark_changes(block->data[o] + done * block->stride[o], block->stride[o], n, marks);
        for (int64_t at = 0; at < n; at += 64)
            count = append_starts(marks_as_bits(marks + at), (int32_t)(done + at), starts, count);
        done += n;
        if (done < count * WORTHWHILE_RUN) break;
    }
    starts[count] = (int32_t)done;
    EACH(i, count) runs->lengths[i] = starts[i + 1] - starts[i];
    EACH(o, OPERANDS) if (block->stride[o]) {
        const char *data = block->data[o];
        const int64_t size = block->stride[o];
#define FIRST_VALUES(bytes) EACH(i, count) memcpy(runs->values[o] + i * bytes, data + starts[i] * (int64_t)bytes, bytes)
        if (size == 1) FIRST_VALUES(1);
        else if (size == 2) FIRST_VALUES(2);
        else if (size == 4) FIRST_VALUES(4);
        else FIRST_VALUES(8);
        block->data[o] = runs->values[o];
    }
    block->n = count;
    block->repeats = runs->lengths;
    return done;
}

#endif
