"""The primitives that take more than one PTX instruction, as LLVM functions.

Their warp instructions name all 32 lanes: the hardware does not wait for those that have exited.
"""

from __future__ import annotations

import math

from numba_ka.ir.llvm.writer import type_suffix
from numba_ka.ir.model import BITS
from numba_ka.targets.cuda.grid import WARP, XYZ

RELAXED = 'syncscope("device") monotonic'
SCRATCH_BYTES = 12  # for each warp of a group that reduces: an 8-byte value and a 4-byte flag

_REDUX = {
    "add": "add",
    "smin": "min",
    "smax": "max",
    "umin": "umin",
    "umax": "umax",
    "and": "and",
    "or": "or",
}
_BEYOND = {"fmin": "olt", "fmax": "ogt"}
_LOSER = {"fmin": "0x7FF0000000000000", "fmax": "0xFFF0000000000000"}  # the infinities
_NAN = "0x7FF8000000000000"
_LED_BY_NAN = 2  # a warp's flag; otherwise it is 1, or 0 for a warp that is absent


def barrier(aligned: bool) -> str:
    """The aligned form is quicker, but whole warps must reach one and the same instruction together."""
    return f"call void @llvm.nvvm.barrier.cta.sync{'.aligned' * aligned}.all(i32 0)"


def ballot(predicate: str, lanes: str = "-1") -> str:
    return f"call i32 @llvm.nvvm.vote.ballot.sync(i32 {lanes}, i1 {predicate})"


class Helpers:
    """Each public method defines a function and gives its name. LLVM declares its own intrinsics."""

    def __init__(self, block: XYZ, architecture: int, all_meet: bool) -> None:
        """`all_meet`: every thread of the block reaches every barrier, together with the others."""
        self.definitions: dict[str, str] = {}
        threads = math.prod(block)
        self._block = block
        self._warps = -(-threads // WARP)
        self._has_redux = architecture >= 80
        self._all_meet = all_meet
        self._whole_warps = threads % WARP == 0

    def _define(self, name: str, type: str, parameters: str, lines: list[str]) -> str:
        heading = f"define internal {type} @ka.{name}({parameters}) alwaysinline convergent nounwind {{"
        self.definitions[name] = "\n  ".join([heading, *lines]) + "\n}"
        return f"@ka.{name}"

    def _thread(self) -> str:
        """The thread's number within its block."""
        lines, number = [], "0"
        for name, size in zip("zyx", reversed(self._block), strict=True):
            lines += _lines(f"""%{name} = call range(i32 0, {size}) i32 @llvm.nvvm.read.ptx.sreg.tid.{name}()
                %before.{name} = mul i32 {number}, {size}
                %through.{name} = add i32 %before.{name}, %{name}""")
            number = f"%through.{name}"
        return self._define("thread", "i32", "", [*lines, f"ret i32 {number}"])

    def shuffle(self, type: str, mode: str = "idx") -> str:
        words = BITS[type] // 32
        lines = [f"%words = bitcast {type} %value to <{words} x i32>"]
        result = "poison"
        for n in range(words):
            operands = f"i32 %lanes, i32 %own{n}, i32 %lane, i32 31"
            lines += [
                f"%own{n} = extractelement <{words} x i32> %words, i32 {n}",
                f"%got{n} = call i32 @llvm.nvvm.shfl.sync.{mode}.i32({operands})",
                f"%all{n} = insertelement <{words} x i32> {result}, i32 %got{n}, i32 {n}",
            ]
            result = f"%all{n}"
        lines += [f"%result = bitcast <{words} x i32> {result} to {type}", f"ret {type} %result"]
        return self._define(f"shuffle.{mode}.{type}", type, f"{type} %value, i32 %lane, i32 %lanes", lines)

    def atomic_loop(self, op: str, type: str) -> str:
        """An atomic operation by compare-and-swap."""
        bits = f"i{BITS[type]}"
        body = f"""entry:
            %first = load atomic {bits}, ptr %address {RELAXED}, align {BITS[type] // 8}
            br label %look
            look:
            %seen = phi {bits} [%first, %entry], [%found, %swap]
            %old = bitcast {bits} %seen to {type}
            %combined = call {type} {self._combine(op, type)}({type} %old, {type} %value, i1 false)
            %new = bitcast {type} %combined to {bits}
            %changes = icmp ne {bits} %new, %seen
            br i1 %changes, label %swap, label %done
            swap:
            %outcome = cmpxchg ptr %address, {bits} %seen, {bits} %new {RELAXED} monotonic
            %found = extractvalue {{{bits}, i1}} %outcome, 0
            %swapped = extractvalue {{{bits}, i1}} %outcome, 1
            br i1 %swapped, label %done, label %look
            done:
            ret {type} %old"""
        return self._define(f"atomic.{op}.{type}", type, f"ptr %address, {type} %value", _lines(body))

    def _combine(self, op: str, type: str) -> str:
        """Of an earlier and a later value; `%swapped` says that they are given the other way round."""
        if op in _BEYOND:
            lines = [
                f"%earlier = select i1 %swapped, {type} %b, {type} %a",
                f"%later = select i1 %swapped, {type} %a, {type} %b",
                f"%beyond = fcmp {_BEYOND[op]} {type} %later, %earlier",
                f"%result = select i1 %beyond, {type} %later, {type} %earlier",
            ]
        elif op.endswith(("min", "max")):
            lines = [f"%result = call {type} @llvm.{op}.{type_suffix(type)}({type} %a, {type} %b)"]
        else:
            lines = [f"%result = {op} {type} %a, %b"]
        parameters = f"{type} %a, {type} %b, i1 %swapped"
        return self._define(f"combine.{op}.{type}", type, parameters, [*lines, f"ret {type} %result"])

    def _butterfly(self, op: str, type: str, lanes: int, holes: bool) -> str:
        """Each step joins two neighbouring runs of lanes. With holes, any live lane speaks for its run."""
        combine, shuffle = self._combine(op, type), self.shuffle(type, "idx" if holes else "bfly")
        lines = [f"%thread = call i32 {self._thread()}()"]
        for step in range(lanes.bit_length() - 1):
            width, own, result = 1 << step, f"{type} %value{step}", f"%value{step + 1}"
            lines += [f"%side{step} = and i32 %thread, {width}", f"%upper{step} = icmp ne i32 %side{step}, 0"]
            if holes:
                lines += _lines(f"""%across{step} = xor i32 %thread, {width}
                    %start{step} = and i32 %across{step}, {WARP - width}
                    %run{step} = shl i32 {2**width - 1}, %start{step}
                    %others{step} = and i32 %live, %run{step}
                    %lane{step} = call i32 @llvm.cttz.i32(i32 %others{step}, i1 false)
                    %got{step} = call {type} {shuffle}({own}, i32 %lane{step}, i32 -1)
                    %both{step} = call {type} {combine}({own}, {type} %got{step}, i1 %upper{step})
                    %alone{step} = icmp eq i32 %others{step}, 0
                    {result} = select i1 %alone{step}, {own}, {type} %both{step}""")
            else:
                lines += _lines(f"""%got{step} = call {type} {shuffle}({own}, i32 {width}, i32 -1)
                    {result} = call {type} {combine}({own}, {type} %got{step}, i1 %upper{step})""")
        lines.append(f"ret {type} %value{lanes.bit_length() - 1}")
        name = f"butterfly.{op}.{type}.{lanes}{'.holes' * holes}"
        return self._define(name, type, f"{type} %value0, i32 %live", lines)

    def _reduce_live_lanes(self, op: str, type: str) -> str:
        if self._has_redux and type == "i32":
            body = f"""%result = call i32 @llvm.nvvm.redux.sync.{_REDUX[op]}(i32 %value, i32 %live)
                ret i32 %result"""
        else:
            body = f"""%everyone = icmp eq i32 %live, -1
                br i1 %everyone, label %whole, label %holes
                whole:
                %quick = call {type} {self._butterfly(op, type, WARP, False)}({type} %value, i32 %live)
                ret {type} %quick
                holes:
                %careful = call {type} {self._butterfly(op, type, WARP, True)}({type} %value, i32 %live)
                ret {type} %careful"""
        return self._define(f"lanes.{op}.{type}", type, f"{type} %value, i32 %live", _lines(body))

    def subgroup_reduce(self, op: str, type: str) -> str:
        lines = [f"%thread = call i32 {self._thread()}()", *_find_leader(ballot("true"))]
        lines += self._reduce_warp(op, type, first="%leads")
        return self._define(
            f"subgroup_reduce.{op}.{type}", type, f"{type} %value", [*lines, f"ret {type} %part"]
        )

    def _reduce_warp(self, op: str, type: str, first: str) -> list[str]:
        """Gives `%part`. As in Python's `min` and `max`, a NaN counts only in the thread that is `first`."""
        lines, value = [], "%value"
        if op in _BEYOND:
            value = "%entered"
            lines = _lines(f"""%number = fcmp ord {type} %value, %value
                %stays = or i1 %number, {first}
                %entered = select i1 %stays, {type} %value, {type} {_LOSER[op]}""")
        return [*lines, f"%part = call {type} {self._reduce_live_lanes(op, type)}({type} {value}, i32 %live)"]

    def prepare_scratch(self) -> str:
        """For the kernel's start: marks each warp as absent, which it is until it reaches a reduction."""
        lines = []
        if not self._all_meet:
            lines = [*self._own_slots("i64"), "%lane = and i32 %thread, 31", "%leads = icmp eq i32 %lane, 0"]
            lines += [*_if_leader("clear", ["store i32 0, ptr %flag"]), barrier(aligned=True)]
        return self._define("prepare_scratch", "void", "ptr %scratch", [*lines, "ret void"])

    def _own_slots(self, type: str) -> list[str]:
        return _lines(f"""%thread = call i32 {self._thread()}()
            %warp = lshr i32 %thread, 5
            %slot = getelementptr {type}, ptr %scratch, i32 %warp
            %flags = getelementptr i64, ptr %scratch, i32 {self._warps}
            %flag = getelementptr i32, ptr %flags, i32 %warp""")

    def group_reduce(self, op: str, type: str) -> str:
        """Each warp posts its part, and every thread combines the parts."""
        complete = self._all_meet and self._whole_warps
        lines = self._own_slots(type) + _find_leader("add i32 -1, 0" if complete else ballot("true"))
        # Where threads may be absent, only the flags will tell which is first.
        lines.append("%first = icmp eq i32 %thread, 0")
        lines += self._reduce_warp(op, type, first="%first" if self._all_meet else "false")
        post = [f"store {type} %part, ptr %slot"]
        if not self._all_meet:
            lines.append(
                "call void @llvm.nvvm.bar.warp.sync(i32 -1)"
            )  # another lane may have cleared the flag
            lines.append(
                f"%state = select i1 {'%number' if op in _BEYOND else 'true'}, i32 1, i32 {_LED_BY_NAN}"
            )
            post.append("store i32 %state, ptr %flag")
        lines += [*_if_leader("post", post), barrier(self._all_meet)]
        by_lanes = complete and self._warps in (16, 32)
        lines += self._join_by_lanes(op, type) if by_lanes else self._join_in_turn(op, type)
        lines.append(barrier(self._all_meet))
        if not self._all_meet:
            lines += _if_leader("clear", ["store i32 0, ptr %flag"])
        parameters = f"{type} %value, ptr %scratch"
        return self._define(f"group_reduce.{op}.{type}", type, parameters, [*lines, f"ret {type} %total"])

    def _join_by_lanes(self, op: str, type: str) -> list[str]:
        return _lines(f"""%source = and i32 %thread, {self._warps - 1}
            %place = getelementptr {type}, ptr %scratch, i32 %source
            %posted = load {type}, ptr %place
            %total = call {type} {self._butterfly(op, type, self._warps, False)}({type} %posted, i32 -1)""")

    def _join_in_turn(self, op: str, type: str) -> list[str]:
        combine = self._combine(op, type)
        lines, total, started = [], "%part", "false"
        for n in range(self._warps):
            if_spoilt = _NAN if op in _BEYOND else f"%posted{n}"
            lines += _lines(f"""%place{n} = getelementptr {type}, ptr %scratch, i32 {n}
                %posted{n} = load {type}, ptr %place{n}
                %mark{n} = getelementptr i32, ptr %flags, i32 {n}
                %present{n} = {"add i32 1, 0" if self._all_meet else f"load i32, ptr %mark{n}"}
                %here{n} = icmp ne i32 %present{n}, 0
                %both{n} = call {type} {combine}({type} {total}, {type} %posted{n}, i1 false)
                %spoilt{n} = icmp eq i32 %present{n}, {_LED_BY_NAN}
                %opening{n} = select i1 %spoilt{n}, {type} {if_spoilt}, {type} %posted{n}
                %with{n} = select i1 {started}, {type} %both{n}, {type} %opening{n}
                %total{n} = select i1 %here{n}, {type} %with{n}, {type} {total}
                %started{n} = or i1 {started}, %here{n}""")
            total, started = f"%total{n}", f"%started{n}"
        return [*lines, f"%total = bitcast {type} {total} to {type}"]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines()]


def _find_leader(live: str) -> list[str]:
    """Gives `%live`, and `%leads` in the first of those lanes."""
    return _lines(f"""%live = {live}
        %leader = call i32 @llvm.cttz.i32(i32 %live, i1 true)
        %lane = and i32 %thread, 31
        %leads = icmp eq i32 %lane, %leader""")


def _if_leader(label: str, lines: list[str]) -> list[str]:
    after = f"after.{label}"
    return [
        f"br i1 %leads, label %{label}, label %{after}",
        f"{label}:",
        *lines,
        f"br label %{after}",
        f"{after}:",
    ]
