"""The ops that only the `cuda` target has. They appear after the passes that would look into them."""

from numba_ka.ir.ops import OPS, Scope, define

PLANNED_MATMUL = define(
    "planned_matmul",
    OPS["group_matmul"].signature.text,
    "A `group_matmul`, with the number of its plan.",
    owner="cuda",
    attr=int,
    meets=Scope.GROUP,
    orders=Scope.GROUP,
)
ADDRESS = define(
    "address",
    "(update ptr) -> I",
    "The pointer as a number in that address space, through which `ptx` may read and write.",
    owner="cuda",
    attr=("global", "shared", "generic"),
)
PTX = define(
    "ptx",
    "(any...) -> any",
    "One PTX instruction, with any effect. Its text numbers the results and then the operands, from `$0`.",
    owner="cuda",
    attr=str,
    state="writes",
)
PTX_IN_PLACE = define(
    "ptx_in_place",
    "(any...) -> any",
    "As `ptx`, but the results' registers start with the values of the last operands.",
    owner="cuda",
    attr=str,
    state="writes",
)
