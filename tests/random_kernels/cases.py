"""A seed's kernel, its right result, and the check of a back end against that."""

import functools
import itertools
import linecache
import warnings

import numpy as np

import numba_ka as ka

from .evaluator import IllegalProgram, Launch
from .generator import draft

REPORT_DIVISION_BY_ZERO = ("debug", "python")


class WrongResult(AssertionError):
    pass


@functools.lru_cache(maxsize=32)
def evaluate(program, subgroup_size):
    return Launch(program, subgroup_size)


def generate(seed):
    """The seed's first legal draft. It is the same for every back end."""
    for attempt in itertools.count():
        program = draft(seed, attempt)
        try:
            evaluate(program, 32)
        except IllegalProgram:
            if attempt == 50:
                raise
        else:
            return program


def right_results(program, backend):
    """The buffers after the launch. Raises `IllegalProgram` if this back end need not give them."""
    launch = evaluate(program, ka.backend(backend).subgroup_size if "subgroup" in program.source else 32)
    if backend in REPORT_DIVISION_BY_ZERO and launch.executed["integer division by zero"]:
        raise IllegalProgram("this back end reports an integer division by zero")
    return launch.results


def differing(actual, expected):
    """The places where two arrays differ, also in the sign of a zero. Any NaN equals any other."""
    if actual.dtype.kind == "c":
        return np.union1d(differing(actual.real, expected.real), differing(actual.imag, expected.imag))
    bits = f"u{actual.itemsize}"
    both_nan = (actual != actual) & (expected != expected)
    return np.flatnonzero((actual.view(bits) != expected.view(bits)) & ~both_nan)


def define(program):
    source = program.module()
    filename = f"<random kernel {hash(source):x}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"__name__": __name__}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["kernel"]


def check(program, backend, compiled=lambda: None):
    """Launches a program, and compares all its memory. Calls `compiled` just before the launch."""
    expected = right_results(program, backend)
    buffers, arguments = program.instantiate()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # these kernels wrap and overflow on purpose
        launch = define(program).bind(*arguments, ndrange=program.geometry.ndrange, backend=backend)
        compiled()
        launch()
    for name, actual in buffers.items():
        if len(places := differing(actual, expected[name])):
            shown = places[:4]
            raise WrongResult(
                f"{name} is wrong in {len(places)} of {actual.size} places: "
                f"at {shown.tolist()} it has {actual[shown].tolist()}, not {expected[name][shown].tolist()}"
            )


def check_seed(seed, backend):
    program = generate(seed)
    try:
        check(program, backend)
    except Exception as error:
        command = f"python -m tests.random_kernels run {seed}:{seed + 1} --backends {backend}"
        error.add_note(f"{program.script(backend)}\n\nTo shrink it: {command}")
        raise
