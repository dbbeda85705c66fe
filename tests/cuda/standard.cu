// What the standard headers give under nvcc. Each value goes to the next word of `out`.
#include <cuda.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "math.h"

struct Mixed {
    char first;
    double second;
};
__device__ int kind(long) { return 1; }
__device__ int kind(long long) { return 2; }
__device__ uint64_t bits(float value) { return __float_as_uint(value); }
__device__ uint64_t bits(double value) { return __double_as_longlong(value); }

extern "C" __global__ void values(uint64_t *out) {
    constexpr float lowest = -INFINITY, unknown = NAN;
    constexpr std::size_t offset = offsetof(Mixed, second);
    const uint64_t all[] = {
        bits(lowest), bits(unknown), bits(HUGE_VAL), bits(FLT_MAX), bits(DBL_MIN), bits(FLT_TRUE_MIN), offset,
        bits(M_E), bits(M_LOG2E), bits(M_LOG10E), bits(M_LN2), bits(M_LN10), bits(M_PI), bits(M_PI_2), bits(M_PI_4),
        bits(M_1_PI), bits(M_2_PI), bits(M_2_SQRTPI), bits(M_SQRT2), bits(M_SQRT1_2),
        UINT64_C(1) << 40, SIZE_MAX, UCHAR_MAX, uint64_t(SHRT_MIN), uint64_t(LONG_MIN), uint64_t(INT64_MIN), UINT32_MAX + 1,
        alignof(CUtensorMap), sizeof(CUtensorMap), CU_TENSOR_MAP_SWIZZLE_128B, sizeof(std::int_fast16_t),
        uint64_t(kind(int64_t{})), sizeof(std::sqrt(2.0f)), bits(std::ldexp(1.0f, 3)), OWN_MATH,
        UINT_FAST16_MAX, INT_LEAST16_MAX, FP_NORMAL, uint64_t(FP_ILOGB0), bits(pow(1.5f, 2.0)), bits(fmax(1.5f, 1.0)),
    };
    for (uint64_t value : all) *out++ = value;
}
