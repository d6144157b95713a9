"""Turns functions written in the vocabulary of `words` into LLVM IR.

It reads their bytecode, since an install may have no source. Numba's reader would double a first launch.
"""

from __future__ import annotations

import dis
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from llvmlite import ir

from numba_ka.native.intrinsics import POINTER, WORD, Intrinsics
from numba_ka.native.words import Record

_ARITHMETIC = {
    **{"+": "add", "-": "sub", "*": "mul", "//": "udiv", "%": "urem"},
    **{"&": "and_", "|": "or_", "^": "xor", "<<": "shl", ">>": "lshr"},
}
# No NULL or `self` is kept on the stack beside what is called, and any word serves as a truth value.
_IDLE = ("RESUME", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "PRECALL", "PUSH_NULL", "TO_BOOL")
_DROPS = ("POP_TOP", "END_FOR", "POP_ITER")
_SHORT = 40  # instructions, before any are optimised


def translate(
    sources: Iterable[FunctionType], triple: str, exported: Iterable[str], c_functions: Mapping[str, str]
) -> str:
    """One LLVM module with these functions; only `exported` ones are visible outside it."""
    output = ir.Module("numba_ka.native")
    output.triple = triple
    functions = {}
    for source in sources:
        signature = ir.FunctionType(WORD, [WORD] * source.__code__.co_argcount)
        function = functions[source] = ir.Function(output, signature, source.__name__)
        function.linkage = "" if source.__name__ in exported else "internal"
        function.attributes.add("nounwind")
    offsets = _field_offsets()
    for source, function in functions.items():
        _Writer(function, source, offsets, c_functions).write()
    _mark_for_inlining(list(functions.values()))
    return str(output)


def _mark_for_inlining(functions: list[ir.Function]) -> None:
    """Those that are short or called once, so that a library is fast without LLVM's whole pipeline."""
    bodies = {f: [instr for block in f.blocks for instr in block.instructions] for f in functions}
    calls = Counter(i.callee for body in bodies.values() for i in body if isinstance(i, ir.CallInstr))
    for function, body in bodies.items():
        if function.linkage == "internal" and (calls[function] == 1 or len(body) <= _SHORT):
            function.attributes.add("alwaysinline")


def _field_offsets() -> dict[str, int]:
    offsets: dict[str, int] = {}
    for record in Record.__subclasses__():
        for name, *_ in record._fields_:
            assert name not in offsets, f"two records have a field {name!r}"
            offsets[name] = getattr(record, name).offset
    return offsets


def _no_unrolling(module: ir.Module) -> ir.MDValue:
    """The loops here run a few rounds, so unrolling them would only slow the first launch."""
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([hint])
    loop.operands = loop, hint
    return loop


class _Range(NamedTuple):
    counter: ir.Value  # the address of the next number
    stop: ir.Value


class _Writer(Intrinsics):
    """Follows Python's stack, whose entries are words, ranges, and the names of what is to be called."""

    def __init__(
        self,
        function: ir.Function,
        source: FunctionType,
        offsets: dict[str, int],
        c_functions: Mapping[str, str],
    ) -> None:
        super().__init__(function, c_functions)
        self.source, self.offsets = source, offsets
        self.code = list(dis.get_instructions(source))
        self.positions = {instr.offset: position for position, instr in enumerate(self.code)}
        self.entry = ir.IRBuilder(self.builder.block)
        # For each variable, each loop's counter, and each depth of the stack from one block to the next.
        self.slots: dict[object, ir.Value] = defaultdict(lambda: self.entry.alloca(WORD))
        self.blocks: dict[int, ir.Block] = {}
        self.pending: list[tuple[int, list[Any]]] = []
        self.stack: list[Any] = []
        self.position = -1

    def write(self) -> None:
        start = self.function.append_basic_block()
        self.builder.position_at_end(start)
        for name, argument in zip(self.source.__code__.co_varnames, self.function.args, strict=False):
            self.builder.store(argument, self.slots[name])
        self.jump(0)
        while self.pending:
            self.write_block(*self.pending.pop())
        self.entry.position_at_end(self.function.entry_basic_block)
        self.entry.branch(start)

    def write_block(self, position: int, stack: list[Any]) -> None:
        self.builder.position_at_end(self.blocks[position])
        self.stack = [self.read(n) if isinstance(entry, ir.Value) else entry for n, entry in enumerate(stack)]
        for self.position in range(position, len(self.code)):  # noqa: B020
            self.step(self.code[self.position])
            if self.builder.block.is_terminated:
                return
            if self.code[self.position + 1].is_jump_target:
                return self.jump(self.position + 1)

    def landing(self, position: int, stack: list[Any]) -> ir.Block:
        for depth, entry in enumerate(stack):
            if isinstance(entry, ir.Value):
                self.builder.store(entry, self.slots[depth])
        if position not in self.blocks:
            self.blocks[position] = self.function.append_basic_block()
            self.pending.append((position, stack))
        return self.blocks[position]

    def jump(self, position: int) -> None:
        self.builder.branch(self.landing(position, self.stack))
        self.mark_loop(position)

    def fork(self, word: ir.Value, truth: bool, target: int, taken: list[Any], staying: list[Any]) -> None:
        """Jump if a word has this truth. Each way has its own stack."""
        ways = [(target, taken), (self.position + 1, staying)][:: 1 if truth else -1]
        if isinstance(word, ir.Constant):  # the other way may not link on this system
            self.builder.branch(self.landing(*ways[not word.constant]))
        else:
            condition = self.builder.icmp_signed("!=", word, WORD(0))
            self.builder.cbranch(condition, *[self.landing(*way) for way in ways])
        self.mark_loop(target)

    def mark_loop(self, target: int) -> None:
        if target <= self.position:
            self.builder.block.terminator.set_metadata("llvm.loop", _no_unrolling(self.function.module))

    def read(self, slot: object) -> ir.Value:
        return self.builder.load(self.slots[slot], typ=WORD)

    def pop(self, count: int) -> list[ir.Value]:
        """Words, in the order in which they were pushed. A function's name gives its address."""
        entries = [self.stack.pop() for _ in range(count)][::-1]
        find = self.function.module.get_global
        return [self.builder.ptrtoint(find(e), WORD) if isinstance(e, str) else e for e in entries]

    def step(self, instr: dis.Instruction) -> None:
        name, stack = instr.opname, self.stack
        if name in _IDLE:
            return
        if "JUMP" in name or name in ("GET_ITER", "FOR_ITER"):
            self.control(instr)
        elif "_FAST" in name:  # newer Pythons join two of these into one
            variables = instr.argval if isinstance(instr.argval, tuple) else [instr.argval]
            for verb, variable in zip(name.split("_FAST"), variables, strict=False):
                if verb.endswith("LOAD"):
                    stack.append(self.read(variable))
                else:
                    self.builder.store(*self.pop(1), self.slots[variable])
        elif name in _DROPS:
            del stack[dis.stack_effect(instr.opcode) :]
        elif name == "SWAP":
            stack[-1], stack[-instr.argval] = stack[-instr.argval], stack[-1]
        elif name in ("STORE_ATTR", "STORE_SUBSCR"):
            place = self.place(instr)
            self.builder.store(*self.pop(1), place)
        elif name in ("RETURN_VALUE", "RETURN_CONST"):
            self.builder.ret(self.pop(1)[0] if name == "RETURN_VALUE" else WORD(int(instr.argval or 0)))
        else:
            stack.append(self.evaluate(instr))

    def control(self, instr: dis.Instruction) -> None:
        name, stack, builder = instr.opname, self.stack, self.builder
        # Pythons differ in what they keep on the stack beside an iterator.
        spare = [None] * dis.stack_effect(instr.opcode, instr.arg, jump=True)
        if name == "GET_ITER":
            start, stop = stack.pop()
            builder.store(start, counter := self.slots["counter", self.position])
            stack += [_Range(counter, stop), *spare]
            return
        target = self.positions[instr.argval]
        if name == "FOR_ITER":
            counter, stop = next(entry for entry in reversed(stack) if isinstance(entry, _Range))
            number = builder.load(counter, typ=WORD)
            builder.store(builder.add(number, WORD(1)), counter)
            drops = dis.stack_effect(instr.opcode, instr.arg, jump=True) < 0
            ended = stack[:-1] if drops else stack + spare
            self.fork(self.compare("<", number, stop), False, target, ended, [*stack, number])
        elif "_IF_" in name and name.endswith(("TRUE", "FALSE", "OR_POP")):
            (word,) = self.pop(1)
            self.fork(word, "TRUE" in name, target, [*stack, word] if "OR_POP" in name else stack, stack)
        elif name.startswith(("JUMP_FORWARD", "JUMP_BACKWARD")):
            self.jump(target)
        else:
            raise self.refusal(instr)

    def place(self, instr: dis.Instruction) -> ir.Value:
        if instr.opname.endswith("ATTR"):
            (owner,), offset = self.pop(1), WORD(self.offsets[instr.argval])
        else:
            owner, index = self.pop(2)
            offset = self.builder.mul(index, WORD(8))
        return self.builder.inttoptr(self.builder.add(owner, offset), POINTER)

    def evaluate(self, instr: dis.Instruction) -> Any:
        name, argument = instr.opname, instr.argval
        if name in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
            return WORD(int(argument or 0))
        if name == "LOAD_GLOBAL":
            value = self.source.__globals__.get(argument)
            return WORD(int(value)) if isinstance(value, int) else getattr(value, "__name__", argument)
        if name in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(self.stack[-1], str):
            return f"{self.stack.pop()}.{argument}"
        if name in ("LOAD_ATTR", "BINARY_SUBSCR") or instr.argrepr == "[]":
            return self.builder.load(self.place(instr), typ=WORD)
        if name == "BINARY_OP" and (operation := _ARITHMETIC.get(instr.argrepr.removesuffix("="))):
            return getattr(self.builder, operation)(*self.pop(2))
        if name == "COMPARE_OP":
            return self.compare(argument, *self.pop(2))
        if name == "UNARY_NOT":
            return self.compare("==", self.pop(1)[0], WORD(0))
        if name == "UNARY_NEGATIVE":
            return self.builder.neg(*self.pop(1))
        if name == "COPY":
            return self.stack[-argument]
        if name == "CALL":
            arguments = self.pop(argument)
            return self.call(self.stack.pop(), arguments)
        raise self.refusal(instr)

    def refusal(self, instr: dis.Instruction) -> SyntaxError:
        place = f"{self.source.__code__.co_filename}:{instr.positions and instr.positions.lineno}"
        return SyntaxError(f"native code cannot contain {instr.opname} {instr.argrepr}, as at {place}")

    def compare(self, how: str, left: ir.Value, right: ir.Value) -> ir.Value:
        return self.builder.zext(self.builder.icmp_signed(how, left, right), WORD)

    def call(self, name: str, arguments: list[ir.Value]) -> Any:
        if name.startswith("atomic_"):
            (place,) = arguments[0].operands  # of the load that the first argument was read as
            assert isinstance(place, ir.CastInstr), f"{name} needs a field or an item, in the same block"
            return self.atomic(name, place, *arguments[1:])
        if name == "bool":
            (value,) = arguments
            is_known = isinstance(value, ir.Constant)
            return WORD(int(bool(value.constant))) if is_known else self.compare("!=", value, WORD(0))
        if name == "range":  # it has no step
            return arguments if len(arguments) > 1 else [WORD(0), *arguments]
        if name.startswith("c."):
            return self.call_c(name.removeprefix("c."), arguments)
        if intrinsic := getattr(self, f"emit_{name}", None):
            return intrinsic(*arguments)
        return self.builder.call(self.function.module.get_global(name), arguments)
