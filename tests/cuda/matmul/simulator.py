"""Runs a product's IR for one group without a GPU, with PTX's instructions as NVIDIA's manual defines them.

A value is an array with an entry for each thread. The threads run in lockstep, so a missing barrier goes
unseen. But what is asynchronous happens as late as it may, and a stray or misaligned access fails.
"""

import operator
import re

import ml_dtypes
import numpy as np

from numba_ka.ir.model import Const, result_types

DTYPES = {
    "i1": bool,
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "float": "f4",
    "double": "f8",
    "ptr": "i8",
}
NUMBERS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "s8": np.int8}
CASTS = {"trunc", "sext", "fpext", "fptrunc", "sitofp", "address"}
SHORT = {"half": np.float16, "bfloat": ml_dtypes.bfloat16}
OPERATIONS = {
    **{f"{kind}{name}": getattr(operator, name) for name in ("add", "sub", "mul") for kind in ("", "f")},
    **{"and": operator.and_, "or": operator.or_, "xor": operator.xor, "shl": operator.lshift},
    **{
        "udiv": operator.floordiv,
        "urem": operator.mod,
        "eq": operator.eq,
        "slt": operator.lt,
        "sgt": operator.gt,
    },
    **{"smin": np.minimum, "smax": np.maximum, "select": np.where, "fma": lambda a, b, c: a * b + c},
}
GROUP, PAIR = np.divmod(np.arange(32), 4)  # of a warp's lanes, in a tensor instruction


class Simulator:
    """All address spaces are `memory`, of which only the `valid` bytes may be touched."""

    def __init__(self, threads, memory, valid, values):
        self.threads, self.memory, self.valid = threads, memory, valid
        self.values = {key: np.full(threads, value, DTYPES[key.type]) for key, value in values.items()}
        self.copies, self.products = [[]], [[]]  # in flight, by their commits

    def value(self, value):
        if isinstance(value, Const):
            return np.full(self.threads, value.value, DTYPES[value.type])
        return self.values[value]

    def run(self, block, active=None, before=None, until=None):
        active = np.ones(self.threads, bool) if active is None else active
        while block is not until:
            self.values.update({phi: self.value(phi.incoming(before)) for phi in block.phis})
            for instr in block.instrs[len(block.phis) : -1]:
                self.values[instr] = self.execute(instr, active)
            if block.terminator.op == "ret":
                assert not any(self.copies + self.products), "something is still in flight"
                return
            taken = self.value(block.terminator.args[0]) & active if block.terminator.args else active
            if taken.any() and (taken != active).any():  # threads part only at an `if` with no `else`
                self.run(block.successors[0], taken, block, block.successors[1])
            before, block = block, block.successors[0 if (taken == active).all() else 1]

    def execute(self, instr, active):
        op, args = instr.op, [self.value(arg) for arg in instr.args]
        if op.startswith("ptx"):
            return self.ptx(instr, args, active)
        if op == "result":
            return args[0][instr.number]
        if op == "barrier":
            return None
        if op == "local_id":
            return np.arange(self.threads)
        if op.startswith("from_"):
            return args[0].view(SHORT[op[5:]]).astype("f4")
        if op.startswith("to_"):
            return args[0].astype(SHORT[op[3:]]).view("i2")
        if op in ("zext", "uitofp"):
            return args[0].view(f"u{args[0].itemsize}").astype(DTYPES[instr.type])
        result = args[0] if op in CASTS else OPERATIONS[instr.attr or op](*args)
        return result.astype(DTYPES[instr.type])

    def ptx(self, instr, args, active):
        types = result_types(instr.type)
        results = [np.zeros(self.threads, DTYPES[type]) for type in types]
        if instr.op == "ptx_in_place":  # a product in flight still adds to these very arrays
            results = args[-len(types) :]
        registers = results + args

        def operand(text):
            if address := re.fullmatch(r"\[\$(\d+)\+?(.*)\]", text):
                return registers[int(address[1])].astype("i8") + int(address[2] or 0)
            return [registers[int(number)] for number in re.findall(r"\$(\d+)", text)] or int(text)

        guard, opcode, rest = re.fullmatch(r"(?:@(\S+) )?(\S+) (.*);", instr.attr).groups()
        name, *parts = opcode.split(".")
        operands = map(operand, re.findall(r"\{.*?\}|[^, ]+", rest))
        getattr(self, name)(parts, active & operand(guard)[0] if guard else active, *operands)
        return results[0] if len(results) == 1 else results

    def bytes_at(self, addresses, size):
        assert not (addresses % size).any(), "misaligned"
        return addresses[..., None] + np.arange(size)

    def checked(self, places):
        assert (places >= 0).all() and self.valid[places].all(), "out of bounds"
        return places

    def mov(self, parts, active, result, source):
        result[0][:] = source[0]

    def shfl(self, parts, active, result, source, mask, *_):
        result[0][active] = source[0][np.flatnonzero(active) ^ mask]

    def bar(self, parts, active, number, count):
        assert active.sum() == count

    def fence(self, parts, active):
        pass

    def ld(self, parts, active, results, address):
        size = int(parts[-1][1:]) // 8
        data = self.memory[self.checked(self.bytes_at(address[active], size * len(results)))]
        for n, result in enumerate(results):
            result[active] = data.view(result.dtype if size > 1 else "u1")[:, n]

    def st(self, parts, active, address, values):
        data = np.stack(values, 1)[active]
        data = (data.astype("u1") if parts[-1] == "u8" else data).view("u1")
        self.memory[self.checked(self.bytes_at(address[active], data.shape[1]))] = data

    def red(self, parts, active, address, values):
        self.ld(parts, active, old := [np.zeros_like(values[0])], address)
        self.st(parts, active, address, [old[0] + values[0]])

    def _order(self, groups, parts, operands):
        if "commit_group" in parts:
            groups.append([])
        while "wait_group" in parts and len(groups) > operands[0] + 1:
            for action in groups.pop(0):
                action()

    def cp(self, parts, active, *operands):
        if len(operands) < 4:
            return self._order(self.copies, parts, operands)
        destination, source, size, (zeros,) = operands
        places = self.checked(self.bytes_at(destination[active], size))
        read = ~zeros[active]
        data = np.zeros(places.shape, "u1")
        data[read] = self.memory[self.checked(self.bytes_at(source[active], size)[read])]
        self.memory[places] = 0xFF  # NaN, until it arrives
        self.copies[-1].append(lambda: self.memory.put(places, data))

    def ldmatrix(self, parts, active, results, address):
        rows = self.memory[self.checked(self.bytes_at(address[active], 16))]
        matrices = rows.view("u2").reshape(-1, 4, 8, 8)
        matrices = matrices.swapaxes(2, 3) if "trans" in parts else matrices
        for n, result in enumerate(results):
            result[active] = matrices[:, n].copy().view("i4").ravel()

    def mma(self, parts, active, sums, a, b, _):
        def blocks(registers):  # each is 8 rows of 16 bytes, for every warp
            return [r[active].reshape(-1, 8, 4).view(NUMBERS[parts[-2]]).astype("f8") for r in registers]

        a, b, high = blocks(a), blocks(b), len(sums) // 2
        for n, total in enumerate(sums):
            block = sum(a[n // 2 + high * k] @ b[k].swapaxes(1, 2) for k in range(len(b)))
            total[active] += block[:, GROUP, 2 * PAIR + n % 2].ravel().astype(total.dtype)

    def wgmma(self, parts, active, *operands):
        if parts[0] != "mma_async":
            return self._order(self.products, parts, operands)
        sums, (a,), (b,), *flags = operands
        dtype, transposes = np.dtype(NUMBERS[parts[-1]]), flags[3:] or (0, 0)

        def multiply():
            for first in range(0, active.sum(), 128):
                left = self._described(int(a[first]), 64, dtype, transposes[0])
                product = left @ self._described(int(b[first]), 2 * len(sums), dtype, transposes[1]).T
                for n, total in enumerate(sums):
                    rows = 16 * np.arange(4)[:, None] + GROUP + n // 2 % 2 * 8
                    total[first : first + 128] += (
                        product[rows, n // 4 * 8 + 2 * PAIR + n % 2].ravel().astype(total.dtype)
                    )

        self.products[-1].append(multiply)

    def _described(self, descriptor, count, dtype, transposed):
        assert descriptor >> 46 == 1 << 16, "not the swizzle of 128 bytes"
        start, leading, stride = (16 * (descriptor >> shift & 0x3FFF) for shift in (0, 16, 32))
        side, k = np.ogrid[:count, : 32 // dtype.itemsize]
        places = start + side // 8 * stride + side % 8 * 128 + k * dtype.itemsize
        if transposed:
            places = start + side // 64 * leading + side % 64 * 2 + k // 8 * stride + k % 8 * 128
        places ^= places >> 3 & 0x70
        return (
            self.memory[self.checked(self.bytes_at(places, dtype.itemsize))].view(dtype)[..., 0].astype("f8")
        )
