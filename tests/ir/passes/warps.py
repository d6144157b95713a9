"""Runs integer IR with NVIDIA's own instructions, on one warp."""

from collections import defaultdict

import numpy as np

from numba_ka.ir.model import unsigned, wrap
from numba_ka.targets.gpu.nvidia.ops import ARITHMETIC, CONVERGED, IN_WARP
from numba_ka.targets.gpu.ops import REGISTER
from tests.ir.passes.interpreter import run_item

_JUNK = 7  # from a lane that is not there


def run_warp(function, lanes, arguments=None, arrays=None):
    """As `run_group`. The last lane runs first, and each as far as it can, until it needs the others."""
    memory, registers = defaultdict(dict, arrays or {}), {"tid.y": 0, "tid.z": 0, "ntid.y": 1, "ntid.z": 1}
    positions = [
        {"global_id": [n], REGISTER: registers | {"tid.x": n, "ntid.x": lanes}} for n in range(lanes)
    ]
    items = [run_item(function, position, arguments or {}, memory) for position in positions]
    waiting, answers = {}, dict.fromkeys(range(lanes))
    while True:
        for lane in sorted(answers, reverse=True):
            if request := _advance(items[lane], answers[lane]):
                waiting[lane] = request
        if not waiting:
            return memory
        answers = _meet(waiting)


def _advance(item, answer):
    try:
        request = item.send(answer)
        instr, args = request if isinstance(request, tuple) else (request, [])
        while instr.op == ARITHMETIC:
            instr, args = item.send(wrap(_arithmetic(instr.variant, *args), "i32"))
    except StopIteration:
        return None
    return instr, args


def _arithmetic(name, a, b=0, c=0):
    def bytes_of(word, kind):
        return np.array([word], "<i4").view("i1" if kind == "s32" else "u1").astype(int)

    operation, *kinds = name.split(".")
    if operation == "bfind":
        return unsigned(a, "i32").bit_length() - 1
    if operation == "dp4a":
        return c + int(bytes_of(a, kinds[0]) @ bytes_of(b, kinds[1]))
    distances = abs(bytes_of(a, kinds[1]) - bytes_of(b, kinds[2]))
    return c + int(distances.sum()) if kinds[-1] == "add" else int(distances @ 256 ** np.arange(4))


def _meet(waiting):
    """Takes out the lanes at one instruction, and gives their results."""
    for instr, args in waiting.values():
        here = {lane: operands for lane, (other, operands) in waiting.items() if other is instr}
        mask = sum(1 << lane for lane in here)
        if instr.op != IN_WARP:
            if len(here) == len(waiting):
                waiting.clear()
                return {lane: _primitive(instr.op, here, lane) for lane in here}
        elif not args or all(unsigned(operands[-1], "i32") == mask for operands in here.values()):
            for lane in here:
                del waiting[lane]
            return {lane: wrap(_in_warp(instr.variant, here, own), "i32") for lane, own in here.items()}
    raise AssertionError("the lanes wait for each other")


def _primitive(op, here, lane):
    if op in ("shuffle", "shuffle_xor"):
        other = here[lane][1] if op == "shuffle" else lane ^ here[lane][1]
        return here.get(other, [_JUNK])[0]
    if op == "ballot":
        return sum(passed << other for other, (passed,) in here.items())
    return int(len(here) == 32) if op == CONVERGED else None


def _in_warp(name, here, own):
    if name == "shfl.sync.idx.b32":
        return here.get(own[1] % 32, [_JUNK])[0]
    if name == "match.any.sync.b32":
        return sum(1 << lane for lane, other in here.items() if other[0] == own[0])
    return sum(1 << lane for lane, other in here.items() if name != "vote.sync.ballot.b32" or other[0])
