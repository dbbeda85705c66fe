"""NVRTC has the device functions of C's library built in, but not the headers that kernels include out of habit."""

import math

_FIXED_WIDTH = "".join(
    f"typedef signed {name} int{bits}_t; typedef unsigned {name} uint{bits}_t;\n"
    for name, bits in (("char", 8), ("short", 16), ("int", 32), ("long", 64))
)
_STDINT = f"#pragma once\n{_FIXED_WIDTH}typedef long intptr_t; typedef unsigned long uintptr_t;\n" + "".join(
    f"#define {name} {value}\n"
    for bits, suffix in ((8, ""), (16, ""), (32, ""), (64, "L"))
    for name, value in (
        (f"INT{bits}_MAX", f"{2 ** (bits - 1) - 1}{suffix}"),
        (f"INT{bits}_MIN", f"(-INT{bits}_MAX - 1)"),
        (f"UINT{bits}_MAX", f"{2**bits - 1}{'U' if bits >= 32 else ''}{suffix}"),
    )
)
_USINGS = " ".join(f"using ::{sign}int{bits}_t;" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr"))
_CSTDINT = f"#pragma once\n#include <stdint.h>\nnamespace std {{ {_USINGS} }}\n"
_CONSTANTS = {
    "PI": math.pi,
    "PI_2": math.pi / 2,
    "PI_4": math.pi / 4,
    "1_PI": 1 / math.pi,
    "2_PI": 2 / math.pi,
    "2_SQRTPI": 2 / math.sqrt(math.pi),
    "E": math.e,
    "LN2": math.log(2),
    "LN10": math.log(10),
    "LOG2E": math.log2(math.e),
    "LOG10E": math.log10(math.e),
    "SQRT2": math.sqrt(2),
    "SQRT1_2": math.sqrt(0.5),
}
_MATH = "#pragma once\n#define INFINITY __int_as_float(0x7f800000)\n#define NAN __int_as_float(0x7fffffff)\n" + "".join(
    f"#define M_{name} {value!r}\n" for name, value in _CONSTANTS.items()
)
_FUNCTIONS = """abs acos asin atan atan2 cbrt ceil copysign cos cosh erf exp exp2 expm1 fabs floor fma fmax fmin fmod
hypot isfinite isinf isnan log log10 log1p log2 pow rint round sin sinh sqrt tan tanh trunc""".split()
_CMATH = f"#pragma once\n#include <math.h>\nnamespace std {{ {' '.join(f'using ::{each};' for each in _FUNCTIONS)} }}\n"
_FLOAT = """#pragma once
#define FLT_MAX 0x1.fffffep127f
#define FLT_MIN 0x1p-126f
#define FLT_EPSILON 0x1p-23f
#define DBL_MAX 0x1.fffffffffffffp1023
#define DBL_MIN 0x1p-1022
#define DBL_EPSILON 0x1p-52
"""
_LIMITS = """#pragma once
#define CHAR_BIT 8
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define LLONG_MAX 9223372036854775807LL
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ULL
"""
_C_HEADERS = {"math": _MATH, "float": _FLOAT, "limits": _LIMITS, "stdint": _STDINT}
_C_HEADERS |= dict.fromkeys(("assert", "stdbool", "stddef", "stdio", "stdlib", "string"), "")
HEADERS = {file: text for name, text in _C_HEADERS.items() for file in (f"{name}.h", f"c{name}")}
HEADERS |= {"cstdint": _CSTDINT, "cmath": _CMATH}
# The real one declares host functions, which NVRTC refuses.
HEADERS["cuda.h"] = """#pragma once
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef struct CUtensorMap_st { alignas(64) unsigned long long opaque[16]; } CUtensorMap;
"""
