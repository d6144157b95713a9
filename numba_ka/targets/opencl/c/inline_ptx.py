"""What NVIDIA's GPUs can do and their OpenCL C has no name for. Its compiler takes inline PTX."""

from __future__ import annotations

from numba_ka.ir.model import BITS, FLOATS, Instr
from numba_ka.targets.gpu.nvidia.ops import (
    ACQUIRE,
    ADD_DISTANCE,
    ADD_FLOATS,
    ARITHMETIC,
    CONVERGED,
    IN_WARP,
    OPAQUE,
    PINNED,
    ptx_text,
)
from numba_ka.targets.opencl.c.builtins import Builtins
from numba_ka.targets.opencl.c.expressions import Expr, binary, c_type, call, cast
from numba_ka.targets.opencl.ops import SATURATED

LANES = "meeting_lanes"  # a variable: those that a warp instruction waits for, unless they have exited
_CONSTRAINTS = {"short": "h", "int": "r", "long": "l", "float": "f", "double": "d"}
_NARROWED = {"to_half": "f16", "to_bfloat": "bf16"}
_REDUCTIONS = {
    **{"add": "add.s32", "and": "and.b32", "or": "or.b32"},
    **{"smin": "min.s32", "smax": "max.s32", "umin": "min.u32", "umax": "max.u32"},
}


class NvidiaBuiltins(Builtins):
    def ptx(self, name: str, type: str, text: str, *args: Expr, pure: bool = False) -> Expr:
        """A call of a function that is this PTX, in which the result, if there is one, is %0."""

        def constraint(type: str) -> str:
            return "l" if type.endswith("*") else _CONSTRAINTS[type.removeprefix("u")]

        parameters = ", ".join(f"{arg.type} a{n}" for n, arg in enumerate(args)) or "void"
        inputs = ", ".join(f'"{constraint(arg.type)}"(a{n})' for n, arg in enumerate(args))
        output = "" if type == "void" else f'"={constraint(type)}"(result)'
        clobbers = ' : "memory"' * (type == "void" or text.startswith("atom"))
        body = [f'__asm__{"" if pure else " volatile"}("{text}" : {output} : {inputs}{clobbers});']
        if output:
            body = [f"{type} result;", *body, "return result;"]
        heading = f"static inline __attribute__((always_inline)) {type} ptx_{name}({parameters}) {{"
        self.definitions[name] = "\n    ".join([heading, *body]) + "\n}"
        return call(f"ptx_{name}", type, *args)

    def fence(self) -> Expr:
        return self.ptx("fence", "void", "membar.gl;")

    def expression(self, instr: Instr, args: list[Expr]) -> Expr:
        op, type = instr.op, instr.type
        bits = BITS.get(instr.args[-1].type) if args else None
        if op == "atomic" and type in FLOATS:
            return self.ptx(f"add_{type}", type, f"atom.global.add.f{bits} %0, [%1], %2;", *args)
        if op == ADD_FLOATS:
            count, registers = len(args) - 1, ", ".join(f"%{n}" for n in range(1, len(args)))
            text = f"red.relaxed.gpu.global.add.v{count}.f32 [%0], {{{registers}}};"
            return self.ptx(f"add_float{count}", "void", text, *args)
        if op == ACQUIRE:
            return self.ptx("acquire", "void", "fence.acq_rel.gpu;")
        if op == OPAQUE:
            value = cast(args[0], c_type(type))
            return self.ptx(f"opaque_{value.type}", value.type, f"mov.b{bits} %0, %1;", value, pure=True)
        if op == PINNED:
            return self.ptx(f"pinned_{type}", type, f"mov.b{bits} %0, %1;", *args)
        if op == ADD_DISTANCE:
            operands = (cast(arg, "int") for arg in args)
            return self.ptx("add_distance", "int", "sad.s32 %0, %1, %2, %3;", *operands, pure=True)
        if op in (ARITHMETIC, IN_WARP):
            name, result = instr.variant.replace(".", "_"), "void" if type == "void" else c_type(type)
            operands = (cast(arg, c_type(value.type)) for arg, value in zip(args, instr.args, strict=True))
            return self.ptx(name, result, ptx_text(instr, "%"), *operands, pure=op == ARITHMETIC)
        if op == SATURATED:
            text = f"cvt.rzi.s{BITS[type]}.f{bits} %0, %1;"
            return self.ptx(f"{args[0].type}_to_{c_type(type)}", c_type(type), text, *args, pure=True)
        if op == "from_half":
            return self.ptx("from_half", "float", "cvt.f32.f16 %0, %1;", cast(args[0], "short"), pure=True)
        if op in _NARROWED:
            text = f"cvt.rn.{_NARROWED[op]}.f{bits} %0, %1;"
            return self.ptx(f"{args[0].type}_{op}", "short", text, *args, pure=True)
        return self._collective(instr, args) or super().expression(instr, args)

    def _collective(self, instr: Instr, args: list[Expr]) -> Expr | None:
        op, lanes = instr.op, Expr(LANES, "uint")
        if op == "barrier" and instr.attr != "aligned" and self.profile.has_warps:
            return self.ptx("barrier", "void", "barrier.sync 0;")  # which waits for no thread that has exited
        if op == "meeting_lanes":
            return Expr(f"{LANES} = {(args[0] if args else self._active()).text}", "void")
        if op == CONVERGED:
            return binary(self._active(), "==", Expr("0xffffffffu", "uint"), "bool")
        if op == "subgroup_barrier":
            return self.ptx("sync_warp", "void", "bar.warp.sync %0;", lanes)
        if op == "ballot":
            text = "{ .reg .pred yes; setp.ne.u32 yes, %1, 0; vote.sync.ballot.b32 %0, yes, %2; }"
            return cast(self.ptx("ballot", "uint", text, cast(args[0], "uint"), lanes), "ulong")
        if op in ("shuffle", "shuffle_xor"):
            return self._shuffle(instr, cast(args[0], c_type(instr.type)), cast(args[1], "uint"), lanes)
        if op == "tree_reduce":
            text = f"redux.sync.{_REDUCTIONS[instr.variant]} %0, %1, %2;"
            return self.ptx(
                f"reduce_{instr.variant}", "int", text, cast(args[0], "int"), cast(args[1], "uint")
            )
        return None

    def _active(self) -> Expr:
        return self.ptx("active_lanes", "uint", "activemask.b32 %0;")

    def _shuffle(self, instr: Instr, value: Expr, lane: Expr, lanes: Expr) -> Expr:
        move = f"shfl.sync.{'idx' if instr.op == 'shuffle' else 'bfly'}.b32"
        text = f"{move} %0, %1, %2, 31, %3;"
        if BITS[instr.type] == 64:
            halves = " ".join(f"{move} {half}, {half}, %2, 31, %3;" for half in ("low", "high"))
            text = (
                f"{{ .reg .b32 low, high; mov.b64 {{low, high}}, %1; {halves} mov.b64 %0, {{low, high}}; }}"
            )
        return self.ptx(f"{instr.op}_{value.type}", value.type, text, value, lane, lanes)
