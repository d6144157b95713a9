"""Gathers whose addresses differ by the same for all lanes, as those of `a[i, j]` and `a[i + 1, j]`.

The later one takes the earlier one's distances from a start of its own, so its lanes need no new addresses.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial, reduce

from numba_ka.ir.analysis.addresses import expand_address
from numba_ka.ir.model import Value
from numba_ka.targets.cpu.codegen.emit.text import Reg, constant
from numba_ka.targets.cpu.codegen.lanes.values import Values
from numba_ka.targets.cpu.codegen.memory.masked_moves import Addresses


def shared_addresses(
    values: Values, pointer: Value, moved: int, mask: Reg | None, anew: Callable[[], Addresses]
) -> Addresses:
    """Of an access that the lanes of `mask` make, `moved` bytes from a pointer."""
    code, address = values.code, expand_address(pointer)
    varying = {term for term in address.terms if not all(map(values.shapes.is_uniform, term[0]))}
    key = "distances", address.start, frozenset(varying), mask
    apart = Counter({**dict(address.terms - varying), (): address.fixed + moved})
    if key not in code.remembered:
        own = anew()
        if own.start and not (own.progression or own.step or own.spare):
            code.remembered[key] = own, apart
        return own
    first, theirs = code.remembered[key]
    apart.subtract(theirs)
    terms = {product: scale for product, scale in apart.items() if scale}
    # Idle lanes read at the start. That is safe if it lies between the array's and an active lane's address.
    factors = (values.ranges.of(factor)[0] for product in terms for factor in product)
    if mask and any(least < 0 for least in (*terms.values(), *factors)):
        return anew()
    products = sorted([*sorted(map(values.scalar, p)), constant("i64", scale)] for p, scale in terms.items())
    steps = (reduce(partial(code.binary, "mul"), product) for product in products)
    return first._replace(start=reduce(code.offset, steps, first.start))
