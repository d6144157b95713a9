"""Brings a whole block to one barrier, for kernels whose items may reach theirs in different rounds."""

from __future__ import annotations

from numba_ka.ir.model import Function
from numba_ka.ir.passes.convergence import dispatch_states, states_of
from numba_ka.ir.passes.emulate_subgroups import emulate_subgroups
from numba_ka.ir.passes.expand import expand_where, mark_whole_groups
from numba_ka.specialization import Specialization


def dispatch(function: Function, specialization: Specialization) -> None:
    """The assembler has a warp's lanes rejoin after a branch, even while some wait at a barrier inside it.

    Items that have finished stay on here, and a warp instruction would wait for them, so those are emulated.
    """
    expand_where(function, specialization, lambda instr: instr.op in ("tree_reduce", "shuffle_xor"))
    emulate_subgroups(function, specialization)
    states = states_of(function, specialization)
    dispatch_states(function, states, len(specialization.groupsize), ballots=True)
    mark_whole_groups(function)
