/* Segmentation masks repeat one pair of labels many times. Each such run is counted at once. */
#ifndef CMCORE_RUNS_H
#define CMCORE_RUNS_H

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "read.h"
#include "scan.h"

enum { RUNS = 128, TRIAL_RUNS = 8, WORTHWHILE_RUN = 24, RUN_LOOKAHEAD = 2048 };

typedef struct {
    char values[OPERANDS][RUNS * 8];
    int64_t lengths[RUNS];
} Runs;

/* How many of the `limit` values at `data` equal the first. */
INLINE int64_t run_length(const char *data, int64_t size, int64_t limit) {
    const int64_t bytes = (limit - 1) * size;
    const int shift = __builtin_ctzll((uint64_t)size);
    int64_t same = 0;
#ifdef __SSE2__ /* every x86-64 processor has it */
    for (; same + CACHE_LINE <= bytes; same += CACHE_LINE) {
        uint64_t equal = 0;
        prefetch(data, same + RUN_LOOKAHEAD);
        UNROLL EACH(part, 4) {
            const char *at = data + same + 16 * part;
            const __m128i here = _mm_loadu_si128((const __m128i_u *)at);
            const __m128i next = _mm_loadu_si128((const __m128i_u *)(at + size));
            equal |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(here, next)) << 16 * part;
        }
        if (~equal) return ((same + __builtin_ctzll(~equal)) >> shift) + 1;
    }
#endif
    while (same + 8 <= bytes && load64(data + same, 0) == load64(data + same + size, 0)) same += 8;
    while (same < bytes && data[same] == data[same + size]) same++;
    return (same >> shift) + 1;
}

INLINE void copy_value(char *to, const char *from, int64_t size) {
    if (size == 1) *to = *from;
    else if (size == 8) memcpy(to, from, 8);
    else if (size == 4) memcpy(to, from, 4);
    else memcpy(to, from, 2);
}

/* Makes `block` hold one sample for each of the next runs; returns how many samples those cover. */
static int64_t take_runs(Block *block, int64_t available, Runs *runs) {
    int64_t done = 0, count = 0, run_end[OPERANDS] = {0};
    const Block given = *block;
    while (done < available && count < RUNS) {
        int64_t end = available;
        UNROLL EACH(o, OPERANDS) {
            const int64_t stride = given.stride[o];
            if (!stride) continue;
            const char *value = given.data[o] + done * stride;
            if (run_end[o] <= done) run_end[o] = done + run_length(value, stride, available - done);
            end = MIN(end, run_end[o]);
            copy_value(runs->values[o] + count * stride, value, stride);
        }
        runs->lengths[count++] = end - done;
        done = end;
        if (count == TRIAL_RUNS && done < count * WORTHWHILE_RUN) break;
    }
    EACH(o, OPERANDS) if (block->stride[o]) block->data[o] = runs->values[o];
    block->n = count;
    block->repeats = runs->lengths;
    return done;
}

static int may_skip_runs(const Plan *plan, const Sink *sink) {
    if (!sink->table || plan->reading != LABELS || plan->operand[WEIGHTS].type) return 0;
    EACH(o, OPERANDS) {
        const int64_t stride = plan->operand[o].stride[plan->ndim - 1];
        if (stride && stride != plan->operand[o].size) return 0;
    }
    return 1;
}

#endif
