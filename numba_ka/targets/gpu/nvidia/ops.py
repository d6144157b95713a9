"""The ops that only NVIDIA's GPUs have."""

from numba_ka.ir.model import Instr
from numba_ka.ir.ops import Scope, define

ACQUIRE = define(
    "acquire",
    "()",
    "A lighter `fence`: later loads see what was released.",
    owner="nvidia",
    orders=Scope.DEVICE,
)
OPAQUE = define("opaque", "(I) -> I", "A move, which only NVIDIA's assembler sees through.", owner="nvidia")
CONVERGED = define(
    "converged",
    "() -> i1",
    "Whether all lanes of the warp are here together.",
    owner="nvidia",
    state="writes",
)
ADD_FLOATS = define(
    "add_floats",
    "(update ptr, float...)",
    "Atomic adds to two or four consecutive elements of global memory, which are aligned as a whole.",
    owner="nvidia",
    kind="access",
    atomic=True,
)
ADD_DISTANCE = define("add_distance", "(i32, i32, i32) -> i32", "`abs(a - b) + c`, signed.", owner="nvidia")
PINNED = define(
    "pinned", "(F) -> F", "A move that keeps its users in their branch.", owner="nvidia", state="writes"
)
SINCOS = define("sincos", "(F) -> (F, F)", "The sine and the cosine.", owner="nvidia")
ARITHMETIC = define(
    "ptx_arithmetic",
    "(any...) -> N",
    "The PTX instruction that the attribute names.",
    owner="nvidia",
    attr=str,
)
IN_WARP = define(
    "ptx_in_warp",
    "(i32...) -> any",
    "The same, for an instruction among the lanes that its last operand names.",
    owner="nvidia",
    attr=str,
    state="writes",
)

_OPERAND_LISTS = {
    "high_word": "{{ .reg .b32 low; mov.b64 {{low, {}}}, {}; }}",
    "mov.b64": "mov.b64 {}, {{{}, {}}};",
    "vote.sync.ballot.b32": "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, {2}; }}",
}


def ptx_text(instr: Instr, sigil: str) -> str:
    """Of either of the last two ops, as inline assembly that numbers the result and then the operands."""
    places = [f"{sigil}{n}" for n in range(len(instr.args) + (instr.type != "void"))]
    special = _OPERAND_LISTS.get(instr.variant)
    return special.format(*places) if special else f"{instr.variant} {', '.join(places)};"
