"""The names that tell apart the variants of one op: predicates, math functions and ways to combine."""

from __future__ import annotations

INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
FLOAT_PREDICATES = (
    *("oeq", "one", "olt", "ole", "ogt", "oge", "ord", "false"),
    *("ueq", "une", "ult", "ule", "ugt", "uge", "uno", "true"),
)

# fmin and fmax follow Python's min(old, new): the new value wins only if it compares beyond the old.
REDUCTIONS = ("add", "smin", "smax", "umin", "umax", "and", "or", "fadd", "fmin", "fmax")
ATOMIC_OPERATIONS = (*REDUCTIONS, "xor", "xchg")

# Each means what it does in C. LLVM's intrinsics and libm calls of these names are read as `math` too.
EXACT_MATH = ("fabs", "copysign", "sqrt", "fma", "floor", "ceil", "trunc", "rint", "round", "fmin", "fmax")
LIBRARY_MATH = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "tgamma", "lgamma", "fmod", "remainder", "nextafter"),
)
# On integers. Counting the zeros of 0 gives the width, and `abs` wraps.
INTEGER_MATH = ("smin", "smax", "umin", "umax", "abs", "ctpop", "ctlz", "cttz", "bitreverse", "bswap")
MATH_FUNCTIONS = (*EXACT_MATH, *LIBRARY_MATH, *INTEGER_MATH)

# Of the functions that take more than one.
MATH_OPERANDS = {
    **dict.fromkeys(("copysign", "fmin", "fmax", "pow", "hypot", "atan2", "fmod", "remainder"), 2),
    **dict.fromkeys(("nextafter", "smin", "smax", "umin", "umax"), 2),
    "fma": 3,
}
