"""The ops that only the CPU's code generator has, and those that it may schedule freely."""

from numba_ka.ir.ops import OPS, PURE, Scope, Uniform, define

ANY_LANE = define(
    "any_lane", "(i1) -> i1", "True if its operand is, and also if that of another lane is.", owner="cpu"
)
PLAIN = (*PURE, "phi", "br", "ret", "load", "store")  # with only these, no item notices another

PREFETCH = define(
    "prefetch", "(address ptr)", "Asks for a cache line. Any address is safe.", owner="cpu", state="writes"
)
CALL = define(
    "call",
    "(any...) -> any",
    "Calls the native function that the attribute names, for each item in turn.",
    owner="cpu",
    attr=str,
    host=True,
    orders=Scope.DEVICE,
)
PACKED_MATMUL = define(
    "packed_matmul",
    OPS["group_matmul"].signature.text,
    "A whole `group_matmul` by one item, without its barriers.",
    owner="cpu",
    attr=str,
)
ENQUEUE = define(
    "enqueue",
    "()",
    "The item waits, with what it has saved, for the state of a wavefront that the attribute numbers.",
    owner="cpu",
    attr=int,
    state="writes",
)
LEADER = define(
    "leader",
    "(I...) -> I",
    "The operand of some active lane, or the greatest or least of them. Further ones are guesses.",
    owner="cpu",
    attr=("any", "greatest", "least"),
    state="reads",
    uniform=Uniform.IN_SUBGROUP,
)
TALLY = define(
    "tally",
    "(i64, i64)",
    "Counts what a round of a packet costs, and what each of its items would cost outside one.",
    owner="cpu",
    state="writes",
)
