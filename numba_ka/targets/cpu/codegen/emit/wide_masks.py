"""Holds masks in whole lanes, for x86 without mask registers. It rewrites LLVM's text after optimisation.

LLVM would pack a `<8 x i1>` into 16-bit lanes for each `and` or phi, and unpack it for each use.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from numba_ka.ir.model import BITS
from numba_ka.targets.cpu.codegen.emit.text import LOCAL_NAME, constants

_DEFINITION = re.compile(rf"  ({LOCAL_NAME.pattern}) = (?:tail )?(\w+) (.*)")
_MASK = re.compile(r"<(\d+) x i1>")
_DATA = re.compile(r"<(\d+) x (i8|i16|i32|i64|float|double|ptr)>")
_OPERAND = rf"{LOCAL_NAME.pattern}|zeroinitializer|poison|undef|splat \([^)]*\)|<[^>]*>"
_SELECT = re.compile(
    rf"[a-z ]*<\d+ x i1> ({LOCAL_NAME.pattern}), (<[^>]*>) ({_OPERAND}), <[^>]*> ({_OPERAND})"
)
_ZERO_TEST = re.compile(rf"(?m)icmp (?:eq|ne) i\d+ ({LOCAL_NAME.pattern}), 0$")
_LOGIC = ("and", "or", "xor", "phi", "freeze", "select", "shufflevector")
_WIDTHS = (32, 64, 16, 8)  # in order of preference
_LEAST_BITS, _REGISTER_BITS = 128, 256


def widen_masks(text: str) -> str:
    return re.sub(r"(?ms)^define .*?^}", lambda function: _Function(function[0]).widened(), text)


class _Mask(NamedTuple):
    lanes: int
    logic: bool  # it is made from other masks, lane by lane


def _width(text: str) -> int | None:
    """Of the lanes that an instruction compares, or that a mask governs in it."""
    data = _DATA.search(text)
    return BITS[data[2]] if data else None


def _lanes_of_result(op: str, rest: str) -> int | None:
    """If it is a mask."""
    if op in ("icmp", "fcmp") or (op in ("trunc", "bitcast") and re.search(r"to <\d+ x i1>", rest)):
        lanes = re.findall(r"<(\d+) x ", rest)
        return int(lanes[-1]) if lanes else None
    types = re.findall(r"<(\d+) x (\w+)>", rest)
    if op == "select":
        return int(types[-1][0]) if types and types[-1][1] == "i1" else None
    if op == "shufflevector":
        return int(types[2][0]) if types[0][1] == "i1" else None
    leads = re.match(r"[a-z ]*<(\d+) x i1>", rest)
    return int(leads[1]) if leads and op in (*_LOGIC, "call", "insertelement") else None


class _Function:
    """Masks that meet in logic form a web, and all of a web get the width that takes fewest conversions."""

    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.masks: dict[str, _Mask] = {}
        self.webs: dict[str, list[str]] = {}
        self.widths: dict[str, int] = {}
        self._names = (f"%wide.{number}" for number in itertools.count())
        mentions, tests = Counter(LOCAL_NAME.findall(text)), Counter(_ZERO_TEST.findall(text))
        self.only_tested = {name for name, count in tests.items() if mentions[name] == count + 1}
        self.touched = {
            number: _DEFINITION.match(line)
            for number, line in enumerate(self.lines)
            if " x i1>" in line or "cmp " in line
        }
        for found in filter(None, self.touched.values()):
            if lanes := _lanes_of_result(found[2], found[3]):
                self.masks[found[1]] = _Mask(lanes, found[2] in _LOGIC)
                self.webs[found[1]] = [found[1]]

    def _masks_in(self, text: str) -> list[str]:
        return [name for name in LOCAL_NAME.findall(text) if name in self.masks]

    def _is_logic(self, found: re.Match[str] | None) -> bool:
        return found is not None and found[1] in self.masks and self.masks[found[1]].logic

    def _choose_widths(self) -> None:
        wishes: dict[str, Counter[int | None]] = {name: Counter() for name in self.masks}
        foreign = set()  # logic on what this does not know as a mask stays as it is
        for number, found in self.touched.items():
            names = self._masks_in(line := self.lines[number])
            if found and self._is_logic(found):
                for name in names:
                    small, large = sorted((self.webs[name], self.webs[found[1]]), key=len)
                    if small is not large:
                        large += small
                        self.webs.update(dict.fromkeys(small, large))
                operands = re.sub(rf"^[a-z ]*i1 \S+,|, {LOCAL_NAME.pattern} \]", "", found[3])
                if any(name not in self.masks for name in LOCAL_NAME.findall(operands)):
                    foreign.add(found[1])
            else:
                for name in names:
                    wishes[name][_width(line)] += 1
        for web in {id(web): web for web in self.webs.values()}.values():
            steps, lanes = sum(self.masks[name].logic for name in web), self.masks[web[0]].lanes
            wished = sum((wishes[name] for name in web), Counter[int | None]())
            costs = {
                bits: steps * bits + sum(2 * n * max(bits, w) for w, n in wished.items() if w and w != bits)
                for bits in _WIDTHS
                if wished[bits] and bits * lanes >= _LEAST_BITS
            }
            if steps and costs and foreign.isdisjoint(web):
                self.widths.update(dict.fromkeys(web, min(costs, key=costs.__getitem__)))

    def widened(self) -> str:
        self._choose_widths()
        for number, found in self.touched.items():
            if not self.widths.keys().isdisjoint(LOCAL_NAME.findall(self.lines[number])):
                self.lines[number] = "\n".join(self._rewrite(self.lines[number], found))
        return "\n".join(self.lines)

    def _rewrite(self, line: str, found: re.Match[str] | None) -> Iterator[str]:
        if found and self._is_logic(found):
            yield from self._logic(*found.groups())
            return
        steps: list[str] = []
        result = found[1] if found else None
        if found and (direct := self._direct_use(found[1], found[2], found[3], steps)):
            yield from (*steps, f"  {result} = {direct}")
            return
        narrow = next(self._names)

        def operand(name: re.Match[str]) -> str:
            if name[0] not in self.widths:
                return name[0]
            if name[0] == result:
                return narrow
            return self._let(
                steps, f"icmp slt {self._resized(name[0], _width(line), steps)}, zeroinitializer"
            )

        line = LOCAL_NAME.sub(operand, line)
        yield from (*steps, line)
        if result in self.widths:
            yield f"  {result} = sext <{self.masks[result].lanes} x i1> {narrow} to {self._type(result)}"

    def _logic(self, result: str, op: str, rest: str) -> Iterator[str]:
        bits, type, steps = self.widths[result], self._type(result), list[str]()
        if op == "select" and rest.startswith("<"):
            condition, first, second = re.findall(rf"<\d+ x i1> ({_OPERAND})", rest)
            kept = self._keep(type, _wide(condition, bits), _wide(first, bits), True, steps)
            other = self._keep(type, _wide(condition, bits), _wide(second, bits), False, steps)
            yield from (*steps, f"  {result} = or {type} {kept}, {other}")
        else:
            yield f"  {result} = {op} " + _wide(_MASK.sub(rf"<\1 x i{bits}>", rest), bits)

    def _direct_use(self, result: str, op: str, rest: str, steps: list[str]) -> str | None:
        """What needs no blend: the mask as a number, or a choice between a value and zero."""
        mask, bits = LOCAL_NAME.search(rest), _width(rest)
        if mask is None or mask[0] not in self.widths:
            return None
        if bits is None:
            return self._any(mask[0], steps) if op == "bitcast" and result in self.only_tested else None
        type = self._type(mask[0], bits)
        if op in ("sext", "zext"):
            return f"and {self._resized(mask[0], bits, steps)}, splat (i{bits} {-1 if op == 'sext' else 1})"
        choice = _SELECT.match(rest) if op == "select" else None
        if not choice or "ptr" in choice[2] or "zeroinitializer" not in choice.groups():
            return None
        if_true = choice[4] == "zeroinitializer"
        value = self._let(steps, f"bitcast {choice[2]} {choice[3 if if_true else 4]} to {type}")
        lanes = self._resized(mask[0], bits, steps).removeprefix(type + " ")
        return f"bitcast {type} {self._keep(type, lanes, value, if_true, steps)} to {choice[2]}"

    def _any(self, mask: str, steps: list[str]) -> str | None:
        """An integer that is zero just if the mask's bits are. Several registers fold into one first."""
        lanes, bits, value = self.masks[mask].lanes, self.widths[mask], mask
        if lanes * bits <= _REGISTER_BITS:
            return None
        while lanes * bits > _REGISTER_BITS:
            whole, lanes, halves = f"<{lanes} x i{bits}>", lanes // 2, []
            for first in (0, lanes):
                order = constants("i32", range(first, first + lanes))
                halves.append(self._let(steps, f"shufflevector {whole} {value}, {whole} poison, {order}"))
            value = self._let(steps, f"or <{lanes} x i{bits}> {', '.join(halves)}")
        signs = self._let(steps, f"icmp slt <{lanes} x i{bits}> {value}, zeroinitializer")
        packed = self._let(steps, f"bitcast <{lanes} x i1> {signs} to i{lanes}")
        return f"zext i{lanes} {packed} to i{self.masks[mask].lanes}"

    def _keep(self, type: str, mask: str, value: str, if_true: bool, steps: list[str]) -> str:
        """Unlike a `select`, an `and` would pass on the poison of the lanes that it clears."""
        if not if_true:
            mask = self._let(steps, f"xor {type} {mask}, splat ({type.split()[-1][:-1]} -1)")
        return self._let(steps, f"and {type} {mask}, {self._let(steps, f'freeze {type} {value}')}")

    def _type(self, mask: str, bits: int | None = None) -> str:
        return f"<{self.masks[mask].lanes} x i{bits or self.widths[mask]}>"

    def _resized(self, mask: str, bits: int | None, steps: list[str]) -> str:
        """With its type."""
        own, type = self.widths[mask], self._type(mask, bits)
        if bits is None or bits == own:
            return f"{type} {mask}"
        cast = "sext" if bits > own else "trunc"
        return f"{type} {self._let(steps, f'{cast} {self._type(mask)} {mask} to {type}')}"

    def _let(self, steps: list[str], text: str) -> str:
        steps.append(f"  {(name := next(self._names))} = {text}")
        return name


def _wide(text: str, bits: int) -> str:
    """With the lanes of its constant masks widened."""
    lanes = {"true": "-1", "false": "0", "poison": "0", "undef": "0"}
    return re.sub(r"(?<=[(< ])i1 (true|false|poison|undef)", lambda lane: f"i{bits} {lanes[lane[1]]}", text)
