"""Copies between arrays of any strides on one GPU."""

from __future__ import annotations

import math
from functools import lru_cache
from types import FunctionType
from typing import Any, cast

import numpy as np

from numba_ka import disk_cache
from numba_ka import language as ka
from numba_ka.interface import fit
from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import Backend, Executable
from numba_ka.interface.compile_lock import compiling
from numba_ka.interface.geometry import make_geometry
from numba_ka.interface.launch import Launch, Path
from numba_ka.interface.request import Request
from numba_ka.specialization import Options
from numba_ka.targets.cuda.arrays import Source, default_home


def _copy_words(destination: Any, source: Any) -> None:
    position = ka.indices()
    destination[position] = source[position]


@lru_cache(maxsize=256)
def _executable(backend: Backend, request: Request) -> Executable:
    key = f"copy {backend.cache_key()} {request.specialization} {request.variant}"
    with compiling:
        if (entry := disk_cache.load(key)) is None:
            entry = request.compile(backend)
            disk_cache.store(key, entry)
        code, facts = entry
        return backend.load(code, request.name, facts)


def copy_on_device(backend: Backend, destination: ArrayView, source: ArrayView) -> None:
    """On the default stream. The two have one shape and dtype, and must not overlap or be empty."""
    itemsize = source.dtype.itemsize
    word = math.gcd(
        8, itemsize, *(n for view in (destination, source) for n in (view.address, *view.strides))
    )
    split = word < itemsize or not source.shape
    shape = source.shape + (itemsize // word,) * split
    views: dict[Path, ArrayView] = {
        (position,): view._replace(
            shape=shape,
            strides=view.strides + (word,) * split,
            dtype=np.dtype(f"u{word}"),
            owner=Source(view.owner, default_home),
        )
        for position, view in enumerate((destination, source))
    }
    geometry = make_geometry(shape, None, full_groups=False)
    specs = tuple(fit.array_spec(view, False, backend.wide_alignment) for view in views.values())
    specialization = fit.specialize(specs, views, geometry, Options(), backend.traits)
    launch = Launch((), views, {}, geometry, specialization, None, None, False, backend.wide_alignment)
    launch.variant = backend.variant(launch)
    request = Request(cast(FunctionType, _copy_words), specialization, launch.variant)
    _executable(backend, request).launch(launch)
