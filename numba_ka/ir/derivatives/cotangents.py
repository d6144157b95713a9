"""The reverse of each instruction: it takes its result's cotangent, and adds to those of its operands."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from numba_ka.ir.analysis.cfg import Loop
from numba_ka.ir.derivatives.activity import Activity
from numba_ka.ir.derivatives.collectives import REDUCTIONS, ShuffleBoard, is_clearing, is_first_extreme
from numba_ka.ir.derivatives.linear import Algebra, Linear, rule_of
from numba_ka.ir.derivatives.pointers import root_of
from numba_ka.ir.derivatives.replay import Variables
from numba_ka.ir.derivatives.shadows import Shadows, shadow_location
from numba_ka.ir.matmul import Matmul, MatmulTypes, View
from numba_ka.ir.model import BITS, TRUE, Buffer, Flags, Instr, Value, operands_first, zero
from numba_ka.ir.ops import OPS, PURE, Scope


class Sharing:
    """Which accesses to a shadow need atomics, and which adds can wait for the end of a loop."""

    def __init__(self, activity: Activity, shadows: Shadows) -> None:
        self.activity, self.memory, self.regions = activity, activity.memory, activity.memory.regions
        self.specialization = shadows.specialization
        self.absorbed = {instr for update in self.memory.updates.values() for instr in update}

    @cached_property
    def exclusive(self) -> set[Instr]:
        """The loads and stores whose element no other item loads, or stores, meanwhile."""
        memory, activity, found = self.memory, self.activity, set()
        for writes in memory.writes.values():
            stores = [write for write in writes if write.op == "store" and write not in memory.updates]
            found |= {store for store in stores if memory.ownership.is_exclusive(store, stores)}
            found |= {write for write in writes if write in memory.updates}  # or else they would race
        for root, reads in memory.reads.items():
            loads = [r for r in reads if r.op == "load" and r in activity and r not in self.absorbed]
            # Arrays that are only read may have one derivative between them.
            may_alias = not (isinstance(root, Buffer) or memory.writes[root] or self.specialization.disjoint)
            # The reverse of a product adds to a whole factor, while other groups go on.
            has_products = not isinstance(root, Buffer) and any(read.op == "group_matmul" for read in reads)
            if not (may_alias or has_products):
                found |= {load for load in loads if memory.ownership.is_exclusive(load, loads)}
        return found | set(filter(is_clearing, self.regions.home))

    @cached_property
    def hoisted(self) -> dict[Instr, Loop]:
        """The loads of one unchanging element in every round, each with the outermost such loop."""
        found = {}
        for root, reads in self.memory.reads.items():
            for load in () if self.memory.writes[root] else filter(self.activity.__contains__, reads):
                steps = operands_first(load.args[0], (), lambda instr: instr.op in PURE)
                for loop in self.regions.around(load) if load.op == "load" else ():
                    if not any(step.op not in PURE and self.regions.is_inside(step, loop) for step in steps):
                        found[load] = loop
        return found


class Cotangents:
    """Within a block they are plain values. Those that other blocks add to also have a variable."""

    def __init__(self, variables: Variables, shadows: Shadows, sharing: Sharing, flags: Flags) -> None:
        self.variables, self.cursor, self.use = variables, variables.cursor, variables.use
        self.shadows, self.sharing, self.activity = shadows, sharing, sharing.activity
        self.algebra = Algebra(self.cursor, flags)
        self.board = ShuffleBoard(shadows.specialization)
        self.products: dict[Instr, Instr] = {}  # each new one, and the kernel's own whose factor it reads
        self._pending: dict[Value, list[Linear]] = defaultdict(list)
        self._waiting: dict[Loop, list[Instr]] = defaultdict(list)
        for load, loop in sharing.hoisted.items():
            self._waiting[loop].append(load)
        home, entry = variables.regions.home, variables.regions.flow.order[0]
        self._crossing = {
            arg
            for instr, block in home.items()
            for arg in self.activity.operands(instr)
            if instr.op == "phi" or (home[arg] if isinstance(arg, Instr) else entry) is not block
        }

    def add(self, value: Value, cotangent: Linear) -> None:
        if value in self.activity:
            self._pending[value].append(self.algebra.cast(cotangent, value.type))

    def take(self, value: Value) -> Linear:
        """The whole cotangent. It starts again from zero, for the value of an earlier round."""
        terms = self._pending.pop(value, [])
        if not terms or value in self._crossing:
            terms.append(Linear(self.variables.get((Cotangents, value), value.type)))
            self.forget(value)
        return self.algebra.total(terms)

    def forget(self, *values: Value) -> None:
        self.variables.forget(((Cotangents, value), value.type) for value in values)

    def flush(self) -> None:
        """Before the block ends."""
        for value, terms in self._pending.items():
            self._accumulate((Cotangents, value), self.algebra.total(terms))
        self._pending.clear()

    def _accumulate(self, key: object, cotangent: Linear) -> None:
        earlier = self.variables.get(key, cotangent.value.type)
        self.variables.set(key, self.algebra.sum(earlier, self.algebra.exact(cotangent)))

    def reverse(self, instr: Instr) -> None:
        self.cursor.location = shadow_location(instr)
        is_active = instr in self.activity and instr not in self.sharing.absorbed
        if instr.op == "group_matmul":
            self._reverse_product(instr)
        elif self.activity.writes_shadow(instr):
            self._reverse_write(instr)
        elif is_active and instr.op == "load":
            self._reverse_load(instr)
        elif is_active and rule_of(instr):
            screened = self.algebra.screen(cotangent := self.take(instr))
            for arg, factor in self.algebra.partials(instr, self.use):
                if arg in self.activity:
                    self.add(arg, self.algebra.scale(cotangent, screened, factor))
        elif is_active:
            self._reverse_exchange(instr)
        elif (scope := OPS[instr.op].orders) in (Scope.GROUP, Scope.SUBGROUP):
            self.cursor.emit("barrier" if scope is Scope.GROUP else "subgroup_barrier", "void")

    # Memory

    def _shadow(self, access: Instr) -> Value:
        return self.shadows.pointer(self.cursor, self.use(access.args[0]))

    def _reverse_load(self, load: Instr) -> None:
        if load in self.sharing.hoisted:
            self._accumulate((Sharing, load), self.take(load))
        else:
            self._add_to_shadow(load, self.algebra.exact(self.take(load)))

    def _add_to_shadow(self, load: Instr, cotangent: Value) -> None:
        cursor, pointer = self.cursor, self._shadow(load)
        if load in self.sharing.exclusive:
            total = self.algebra.sum(cursor.emit("load", load.type, pointer, attr=load.attr), cotangent)
            cursor.emit("store", "void", pointer, total, attr=load.attr)
        else:
            cursor.emit("atomic", load.type, pointer, cotangent, attr="fadd")

    def start_loop(self, loop: Loop) -> None:
        self.variables.forget(((Sharing, load), load.type) for load in self._waiting[loop])

    def finish_loop(self, loop: Loop) -> None:
        """A sum of zero may be that of no round, and its address then out of bounds."""
        for load in self._waiting[loop]:
            self.cursor.location = shadow_location(load)
            total = self.variables.get((Sharing, load), load.type)
            with self.cursor.only_if(self.cursor.emit("fcmp", "i1", total, zero(load.type), attr="une")):
                self.variables.start(self.cursor.block)
                self.variables.recompute(load.args[0], loop)
                self._add_to_shadow(load, total)
            self.variables.start(self.cursor.block)

    def _reverse_write(self, write: Instr) -> None:
        cursor, pointer, value = self.cursor, self._shadow(write), write.args[1]
        type, update = value.type, self.activity.memory.updates.get(write)
        if write.op == "atomic" or update:
            cotangent = Linear(
                cursor.emit("load", type, pointer, attr=write.attr if update else BITS[type] // 8)
            )
            if update:
                value = update[1].args[update[1].args[0] is update[0]]
                cotangent = self.algebra.negate(cotangent) if update[1].op == "fsub" else cotangent
        elif write in self.sharing.exclusive:
            cotangent = Linear(cursor.emit("load", type, pointer, attr=write.attr))
            cursor.emit("store", "void", pointer, zero(type), attr=write.attr)
        else:  # several items may store one value here, and only one of them must get its cotangent
            bits = cursor.emit("atomic", f"i{BITS[type]}", pointer, zero(f"i{BITS[type]}"), attr="xchg")
            cotangent = Linear(cursor.reinterpret(bits, type))
        self.add(value, cotangent)

    def finish_scalars(self) -> None:
        for scalar, shadow in self.shadows.scalars.items():
            type = self.shadows.scalar_type(scalar)
            total = self.algebra.exact(self.algebra.cast(self.take(scalar), type))
            self.cursor.emit("atomic", type, shadow, total, attr="fadd")

    # Collectives

    def _reverse_exchange(self, instr: Instr) -> None:
        cursor, cotangent = self.cursor, self.algebra.exact(self.take(instr))
        if instr.op not in REDUCTIONS:
            cursor.location = ()
            self.add(instr.args[0], Linear(self.board.send_back(cursor, cotangent, self.use(instr.args[1]))))
            return
        total = Linear(cursor.emit(instr.op, instr.type, cotangent, attr="fadd"))
        if instr.variant != "fadd":
            values = self.use(instr.args[0]), self.use(instr)
            total = total._replace(
                guard=is_first_extreme(cursor, instr.op, *values, self.shadows.specialization)
            )
        self.add(instr.args[0], total)

    def _reverse_product(self, instr: Instr) -> None:
        """`out += a @ b` becomes `da += dout @ b.T` and `db += a.T @ dout`."""
        cursor, own = self.cursor, Matmul.of(instr)
        cursor.emit("barrier", "void")
        if not self.activity.writes_shadow(instr):
            return
        a, b, out = (View(*map(self.use, view)) for view in (own.a, own.b, own.out))
        m, n, k = map(self.use, (own.m, own.n, own.k))
        types, given = own.types, self.shadows.view(cursor, out)
        for target, factors, left, right, sizes in (
            (a, (types.out, types.b, types.a), given, b.T, (m, k, n)),
            (b, (types.a, types.out, types.b), a.T, given, (k, n, m)),
        ):
            if (root := root_of(target.data)) in self.activity:
                kinds = MatmulTypes(*factors, types.unaligned, atomic=not isinstance(root, Buffer))
                product = Matmul(kinds, left, right, self.shadows.view(cursor, target), *sizes, TRUE)
                self.products[product.emit(cursor)] = instr
