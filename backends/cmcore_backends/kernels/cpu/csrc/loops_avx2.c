/* Called only once the processor is known to have AVX2. All such have F16C too. */
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,bmi,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,bmi,f16c")
#endif

#define HAS_AVX2
#define LOOPS avx2_loops
#include "loops.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
