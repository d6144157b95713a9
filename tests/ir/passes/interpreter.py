"""Runs integer IR, for the passes whose output is too long to spell out.

Memory has a cell at each byte offset, which holds a whole value.
"""

import operator
from collections import defaultdict

from numba_ka.ir.model import BITS, Buffer, Const, Param, unsigned, wrap
from numba_ka.ir.ops import OPS
from numba_ka.ir.passes.folding import evaluate

_JUNK = 0x5A5A5A5A  # in memory that nothing has written
_ATOMICS = {"add": operator.add, "or": operator.or_, "xchg": lambda old, new: new}


def row(items):
    """The positions of a first group with one axis."""
    return [{"local_id": [n], "global_id": [n], "group_id": [0]} for n in range(items)]


def run_group(function, positions, arguments=None, arrays=None, *, all_meet=True):
    """Gives each array's cells, by its path. `arguments` are by path, or for the geometry by role and axis.

    With `all_meet`, every item must reach every barrier that one does.
    """
    memory = defaultdict(dict, arrays or {})
    items = [run_item(function, position, arguments or {}, memory) for position in positions]
    for _ in range(200):
        barriers = {next(item, None) for item in items}
        if barriers == {None}:
            return memory
        assert len(barriers if all_meet else barriers - {None}) == 1, "the items have parted"
    raise AssertionError("the group does not end")


def run_item(function, position, arguments, memory):
    known = {}

    def value_of(value):
        if isinstance(value, Param):
            role, type, path, axis = value.parameter
            if type == "ptr":
                return path, 0
            given = arguments[path or role]
            return given if isinstance(given, int) else given[axis]
        if isinstance(value, Buffer):
            return value, 0
        return value.value if isinstance(value, Const) else known[value]

    source, block = None, function.blocks[0]
    while True:
        known.update({phi: value_of(phi.incoming(source)) for phi in block.phis})
        for instr in block.instrs[len(block.phis) :]:
            args = list(map(value_of, instr.args))
            if instr.op == "ret":
                return
            if instr.op == "br":
                source, block = block, instr.blocks[1 - args[0] if args else 0]
            elif OPS[instr.op].orders:
                yield instr
            elif OPS[instr.op].owner == "nvidia" or OPS[instr.op].meets:  # see `warps`
                known[instr] = yield instr, args
            else:
                result = _result(instr, args, position, memory)
                known[instr] = result if instr.type in ("void", "ptr") else wrap(result, instr.type)


def _result(instr, args, position, memory):
    if instr.op in position:
        return position[instr.op][instr.attr]
    if instr.op == "ptradd":
        return args[0][0], args[0][1] + args[1]
    if instr.op == "icmp" and instr.args[0].type == "ptr":
        return (args[0] == args[1]) == (instr.predicate == "eq")
    if instr.op == "ptrtoint":
        return args[0][1]
    if instr.operation == "abs":
        return abs(args[0])
    if instr.operation == "cttz":
        return (args[0] & -args[0]).bit_length() - 1 if args[0] else BITS[instr.type]
    if instr.operation == "ctpop":
        return unsigned(args[0], instr.type).bit_count()
    if OPS[instr.op].kind != "access":
        return evaluate(instr, args)
    root, offset = args[0]
    old = memory[root].get(offset, _JUNK)
    if OPS[instr.op].writes:
        memory[root][offset] = _ATOMICS[instr.variant](old, args[1]) if instr.op == "atomic" else args[1]
    return old
