"""The ops that are OpenCL's built-in functions, and the definitions that a source needs before its kernel."""

from __future__ import annotations

from numba_ka.ir.model import Instr, byte_size
from numba_ka.ir.ops import ATOMICS, OPS, accessed_type
from numba_ka.ir.passes.address_spaces import space_of
from numba_ka.targets.opencl.c.expressions import UNARY, Expr, c_type, call, cast, with_sign
from numba_ka.targets.opencl.ops import MAD, NATIVE_SHUFFLE, NATIVE_SUBGROUP_BARRIER, SATURATED
from numba_ka.targets.opencl.profile import Profile

SPACES = {"global": "__global", "shared": "__local", "private": "__private", "constant": "__constant"}
_ALL_MEMORY = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"
_BARRIERS = {"barrier": "barrier", NATIVE_SUBGROUP_BARRIER: "sub_group_barrier"}


class Builtins:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.extensions: dict[str, None] = {}
        self.definitions: dict[str, str] = {}
        self.options: dict[str, None] = {}  # for the driver's compiler

    def alias(self, type: str, alignment: int = 1) -> str:
        """C would take accesses of different types to be of different memory, which views make untrue."""
        name, attributes = f"any_{c_type(type)}", "may_alias"
        if alignment > byte_size(type):
            name, attributes = f"{name}_aligned{alignment}", f"{attributes}, aligned({alignment})"
        self.definitions[name] = f"typedef {c_type(type)} __attribute__(({attributes})) {name};"
        return name

    def expression(self, instr: Instr, args: list[Expr]) -> Expr:
        op = instr.op
        if OPS[op].kind == "position":
            return cast(call(f"get_{op}", "ulong", str(instr.axis)), "long")
        if op in ATOMICS:
            return self.atomic(instr, args[0], args[1:])
        if op in _BARRIERS:
            return call(_BARRIERS[op], "void", _ALL_MEMORY)
        if op == "fence":
            return self.fence()
        if op == MAD:
            return call("mad", instr.type, *args)
        if op == SATURATED:
            return call(f"convert_{c_type(instr.type)}_sat", c_type(instr.type), *args)
        if op == NATIVE_SHUFFLE:
            return call("intel_sub_group_shuffle", args[0].type, args[0], with_sign(args[1], False))
        assert op == "subgroup_reduce", f"the target's traits list `{op}`, but its writer lacks it"
        return call("sub_group_reduce_add", args[0].type, *args)

    def fence(self) -> Expr:
        """`mem_fence` orders accesses only for the item's own group."""
        self.options[f"-cl-std={self.profile.fence_dialect}"] = None
        order = "memory_order_seq_cst" if self.profile.sequential_consistency else "memory_order_acq_rel"
        return call("atomic_work_item_fence", "void", _ALL_MEMORY, order, "memory_scope_device")

    def atomic(self, instr: Instr, address: Expr, operands: list[Expr]) -> Expr:
        """Those of OpenCL C 1.2 are relaxed and device-wide, whatever a device says of the later ones."""
        op, accessed = instr.op, accessed_type(instr)
        name = instr.variant if op == "atomic" else {"atomic_cas": "cmpxchg"}.get(op, "xchg")
        signed, space = name not in ("umin", "umax"), SPACES[space_of(instr.args[0])]
        operands = [with_sign(operand, signed) for operand in operands]
        type = c_type(accessed, signed)
        if op in ("atomic_load", "atomic_store") and self.profile.volatile_is_atomic:
            place = cast(address, f"volatile {space} {self.alias(accessed)} *")
            text = f"*{place.text}" + "".join(f" = {operand.text}" for operand in operands)
            return Expr(text, "void" if operands else type, UNARY)
        if op == "atomic_load":
            name, operands = "or", [Expr("0L" if accessed == "i64" else "0", type)]
        if accessed == "i64":
            self.extensions |= dict.fromkeys(("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"))
        prefix = "atom" if accessed == "i64" else "atomic"
        name = name[1:] if name.endswith(("min", "max")) else name
        return call(f"{prefix}_{name}", type, cast(address, f"volatile {space} {type} *"), *operands)
