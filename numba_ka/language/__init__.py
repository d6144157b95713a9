"""What a kernel calls: signatures and docstrings, with no compiler behind them."""

from numba_ka.language import atomic, group, random, subgroup
from numba_ka.language.derivatives import stop_gradient
from numba_ka.language.helpers import function
from numba_ka.language.memory import private, shared
from numba_ka.language.output import print
from numba_ka.language.parameters import Const, Static
from numba_ka.language.position import Global, Group, Local, groupsize, index, indices, ndrange, num_groups
from numba_ka.language.synchronization import fence, synchronize

__all__ = [
    "Const",
    "Global",
    "Group",
    "Local",
    "Static",
    "atomic",
    "fence",
    "function",
    "group",
    "groupsize",
    "index",
    "indices",
    "ndrange",
    "num_groups",
    "print",
    "private",
    "random",
    "shared",
    "stop_gradient",
    "subgroup",
    "synchronize",
]
