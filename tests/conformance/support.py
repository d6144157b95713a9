"""Builds one kernel from many checks, and says which of them failed."""

import hashlib
import inspect
import linecache
import math
import textwrap
from typing import Any, NamedTuple

import numpy as np
import pytest

import numba_ka as ka


class About(NamedTuple):
    """An expected float that may be off by a few units in the last place, but not be of a wider type."""

    values: Any
    ulps: int = 4


def define(source, **names):
    """Executes source text, with its lines on view for errors, and gives the namespace."""
    source = textwrap.dedent(source)
    filename = f"<conformance {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"__name__": __name__, "ka": ka, "np": np, "math": math, **names}
    exec(compile(source, filename, "exec"), namespace)
    return namespace


def kernel_from(parameters, lines, names=None, **options):
    """A kernel named `generated` with these lines, in which `i` is the item's index."""
    body = "".join(f"    {line}\n" for line in ["i = ka.index()", *lines])
    return ka.kernel(**options)(define(f"def generated({parameters}):\n{body}", **names or {})["generated"])


def mismatches(actual, expected):
    """Where the two differ. Masked entries of `expected` are unspecified."""
    values, ulps = expected if isinstance(expected, About) else (expected, 0)
    specified, values = ~np.ma.getmaskarray(values), np.asarray(np.ma.getdata(values))
    if values.dtype.kind not in "fc":
        return specified & (actual != values.astype(actual.dtype))
    with np.errstate(all="ignore"):
        same = actual == values
        if ulps:
            close = abs(actual - values) <= ulps * np.finfo(values.dtype).eps * abs(values)
            same |= close & np.isfinite(values) & (actual.astype(values.dtype) == actual)
        elif values.dtype.kind == "f":
            same &= np.signbit(actual) == np.signbit(values)
    return specified & ~(same | (np.isnan(actual) & np.isnan(values)))


def assert_rows(rows, expected):
    """Compares each row with the entry of the dict `expected` that has its position."""
    failures = []
    for row, (name, wanted) in zip(rows, expected.items(), strict=True):
        row = np.ravel(row)
        if (wrong := np.flatnonzero(mismatches(row, wanted))).size:
            values = np.broadcast_to(wanted.values if isinstance(wanted, About) else wanted, row.shape)
            shown = wrong[:5]
            failures.append(f"{name}: {wrong.size} wrong; at {shown} got {row[shown]}, not {values[shown]}")
    if failures:
        pytest.fail("\n".join(failures))


def check_expressions(expected, arguments, items, setup=(), names=None, **options):
    """Has each item compute each key of `expected`, an expression in `i` and the arguments."""
    outputs = {"integers": np.int64, "reals": np.float64, "complexes": np.complex128}
    outputs = {name: np.full((len(expected), items), -77, dtype) for name, dtype in outputs.items()}
    lines, rows = list(setup), []
    for row, (expression, wanted) in enumerate(expected.items()):
        kind = np.asarray(wanted.values if isinstance(wanted, About) else wanted).dtype.kind
        output = {"f": "reals", "c": "complexes"}.get(kind, "integers")
        lines.append(f"{output}[{row}, i] = {expression}")
        rows.append(outputs[output][row])
    kernel = kernel_from(", ".join([*outputs, *arguments]), lines, names, **options)
    kernel(*outputs.values(), *arguments.values(), ndrange=items)
    assert_rows(rows, expected)


def check_like_python(expressions, arguments, items, functions=(), **options):
    """Each expression, which may call `functions`, must give in a kernel what it gives in plain Python."""
    plain = {function.__name__: function for function in functions}
    expected = {}
    for expression in expressions:
        code = compile(expression, "<expected>", "eval")
        scope = {"np": np, "math": math, **plain, **arguments}
        expected[expression] = np.array([eval(code, scope, {"i": i}) for i in range(items)])
    helpers = {name: ka.function(function) for name, function in plain.items()}
    check_expressions(expected, arguments, items, names=helpers, **options)


def groups_of(values, groupsize):
    return [values[start : start + groupsize] for start in range(0, len(values), groupsize)]


def by_group(function, values, groupsize):
    """For each item, what `function` gives for the values of its group."""
    return np.concatenate(
        [np.broadcast_to(function(part), len(part)) for part in groups_of(values, groupsize)]
    )


def random_integers(count, low=-1000, high=1000, dtype=np.int64):
    return np.random.default_rng(count).integers(low, high, count).astype(dtype)


def is_interpreted(backend):
    """Then a test takes a size that is quick to run."""
    return backend == "python" or ka.backend(backend).platform == "Oclgrind"


def skip_if_too_large(backend, groupsize):
    if backend.partition(":")[0] not in ("cpu", "debug", "python", "cuda"):
        limit = ka.backend(backend).limits.group_items
        if np.prod(groupsize) > limit:
            pytest.skip(f"{backend} allows {limit} items a group")


def marked_line(mark):
    """The number of the line that ends with the comment `mark`, in the calling test."""
    lines, first = inspect.getsourcelines(inspect.currentframe().f_back)
    return next(number for number, line in enumerate(lines, first) if line.rstrip().endswith(f"# {mark}"))
