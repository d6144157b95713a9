"""Rewords the errors of a launch for the author of a `numba.cuda` kernel: blocks and threads, x first."""

from __future__ import annotations

import re

import numpy as np

from numba_ka.cuda_compat.configuration import Configuration
from numba_ka.errors import BarrierError, BoundsError, KernelError
from numba_ka.interface import cuda_terms
from numba_ka.interface.barrier_error import divergence_text
from numba_ka.ir.reports.sites import item_text

Position = tuple[int, ...]

# What a kernel's own `raise` or `assert` gets added to its message or notes.
_ORIGIN = re.compile(r"(in kernel '[^']*', )item (\d+|\(\d+(?:, \d+)+\))")


def reword(error: Exception, configuration: Configuration) -> None:
    if not isinstance(error, KernelError):
        _reword_origin(error, configuration.groupsize)
        return
    error.message = cuda_terms.respell(error.message)
    if isinstance(error, BarrierError):
        _reword_barriers(error, configuration)
    elif len(getattr(error, "item", ())) == len(configuration.groupsize):
        _reword_item(error, configuration.groupsize)
    error.args = (error.message,)


def _split(item: Position, groupsize: Position) -> tuple[Position, Position]:
    group, local = zip(*map(divmod, item, groupsize), strict=True)
    return group, local


def _reword_item(error: KernelError, groupsize: Position) -> None:
    group, local = _split(error.item, groupsize)
    vars(error).update(block=cuda_terms.xyz(group), thread=cuda_terms.xyz(local))
    thread = cuda_terms.thread_text(error.item, group, local)
    error.message = error.message.replace(f"item {item_text(error.item)}", thread, 1)
    if isinstance(error, BoundsError) and cuda_terms.GUARD_REMEDY not in error.message:
        error.message += f".\n{cuda_terms.GUARD_REMEDY}"


def _unravel(linear: int, shape: Position) -> Position:
    return tuple(map(int, np.unravel_index(linear, shape)))


def _reword_barriers(error: BarrierError, configuration: Configuration) -> None:
    ndrange, groupsize = configuration[:2]
    group = _unravel(error.group, _split(ndrange, groupsize)[0])
    threads = [_unravel(item, groupsize) for item in error.items]
    vars(error).update(block=cuda_terms.xyz(group), threads=tuple(map(cuda_terms.xyz, threads)))
    texts = map(cuda_terms.position_text, (group, *threads))
    error.message = divergence_text(*texts, first_barrier=error.barriers[0], nouns=("thread", "block"))


def _reword_origin(error: Exception, groupsize: Position) -> None:
    def thread(found: re.Match[str]) -> str:
        item = tuple(map(int, re.findall(r"\d+", found[2])))
        if len(item) != len(groupsize):
            return found[0]
        return found[1] + cuda_terms.thread_text(item, *_split(item, groupsize))

    error.args = tuple(_ORIGIN.sub(thread, arg) if type(arg) is str else arg for arg in error.args)
    if hasattr(error, "__notes__"):
        error.__notes__ = [_ORIGIN.sub(thread, note) for note in error.__notes__]
