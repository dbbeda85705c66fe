#pragma once
// libcu++'s <cuda/std/cmath> has the first two, but takes seconds to compile.
#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#define HUGE_VALF INFINITY
#define HUGE_VAL __builtin_bit_cast(double, 0x7ff0000000000000)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#ifndef FP_NAN
#define FP_NAN 0
#define FP_INFINITE 1
#define FP_ZERO 2
#define FP_SUBNORMAL 3
#define FP_NORMAL 4
#define FP_ILOGB0 (-2147483647 - 1)
#define FP_ILOGBNAN (-2147483647 - 1)
#endif

// C++ computes in double if an argument is an integer or a double. NVRTC has only the functions of one type.
template <class> struct __ptxlab_number {};
#define PTXLAB_NUMBER(T) template <> struct __ptxlab_number<T> { typedef void type; };
#define PTXLAB_INTEGER(T) PTXLAB_NUMBER(signed T) PTXLAB_NUMBER(unsigned T)
PTXLAB_INTEGER(char) PTXLAB_INTEGER(short) PTXLAB_INTEGER(int) PTXLAB_INTEGER(long) PTXLAB_INTEGER(long long)
PTXLAB_NUMBER(bool) PTXLAB_NUMBER(char) PTXLAB_NUMBER(float) PTXLAB_NUMBER(double)
#define PTXLAB_IF_NUMBER(T) typename __ptxlab_number<T>::type * = nullptr
#define PTXLAB_1(name) \
    template <class X, PTXLAB_IF_NUMBER(X)> __device__ decltype(name(0.0)) name(X x) { return name(double(x)); }
#define PTXLAB_2(name)                                                    \
    template <class X, class Y, PTXLAB_IF_NUMBER(X), PTXLAB_IF_NUMBER(Y)> \
    __device__ double name(X x, Y y) { return name(double(x), double(y)); }
PTXLAB_1(acos) PTXLAB_1(acosh) PTXLAB_1(asin) PTXLAB_1(asinh) PTXLAB_1(atan) PTXLAB_1(atanh) PTXLAB_1(cbrt)
PTXLAB_1(ceil) PTXLAB_1(cos) PTXLAB_1(cosh) PTXLAB_1(erf) PTXLAB_1(erfc) PTXLAB_1(exp) PTXLAB_1(exp2) PTXLAB_1(expm1)
PTXLAB_1(fabs) PTXLAB_1(floor) PTXLAB_1(ilogb) PTXLAB_1(lgamma) PTXLAB_1(llrint) PTXLAB_1(llround) PTXLAB_1(log)
PTXLAB_1(log10) PTXLAB_1(log1p) PTXLAB_1(log2) PTXLAB_1(logb) PTXLAB_1(lrint) PTXLAB_1(lround) PTXLAB_1(nearbyint)
PTXLAB_1(rint) PTXLAB_1(round) PTXLAB_1(sin) PTXLAB_1(sinh) PTXLAB_1(sqrt) PTXLAB_1(tan) PTXLAB_1(tanh)
PTXLAB_1(tgamma) PTXLAB_1(trunc)
PTXLAB_2(atan2) PTXLAB_2(copysign) PTXLAB_2(fdim) PTXLAB_2(fmax) PTXLAB_2(fmin) PTXLAB_2(fmod) PTXLAB_2(hypot)
PTXLAB_2(nextafter) PTXLAB_2(pow) PTXLAB_2(remainder)
