"""A random kernel, ready to launch, with its right result."""

import functools
import linecache
from typing import Any, NamedTuple

import numpy as np

from .evaluate import Launch
from .generate import generate
from .render import render


class Case(NamedTuple):
    kernel: Any
    args: tuple
    launch: dict[str, Any]
    expected: tuple  # `args` as they must be after `kernel(*args, **launch)`


@functools.lru_cache(maxsize=64)
def right_results(seed, profile):
    return Launch(generate(seed, profile)).results


def make_case(seed, profile="mixed"):
    """A new kernel and new arguments at each call. `profile` is "mixed" or "barrier nests"."""
    program = generate(seed, profile)
    source, filename = render(program), f"<random kernel {seed}, {profile}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"__name__": __name__}
    exec(compile(source, filename, "exec"), namespace)
    expected = program.arguments | right_results(seed, profile)
    launch = {"ndrange": program.geometry.ndrange}
    return Case(namespace["kernel"], tuple(program.arguments.values()), launch, tuple(expected.values()))


def check_seed(seed, profile="mixed", **launch):
    """Launches one random kernel and compares every argument. A failure shows the seed and the source."""
    program = generate(seed, profile)
    try:
        case = make_case(seed, profile)
        case.kernel(*case.args, **case.launch, **launch)
        for name, actual, expected in zip(program.arguments, case.args, case.expected, strict=True):
            np.testing.assert_array_equal(actual, expected, err_msg=f"argument {name}")
    except Exception as error:
        error.add_note(f"seed {seed}, profile {profile!r}:\n{render(program)}")
        raise
