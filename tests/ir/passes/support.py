"""A test's text is the body of a function, whose first block is `start` and which can use HEADING's names."""

from dataclasses import replace

import numpy as np

from numba_ka.interface.launch import slot
from numba_ka.ir.ops import Scope, Uniform, define
from numba_ka.ir.text_reader import read_text
from numba_ka.ir.verify import verify
from numba_ka.specialization import ScalarSpec
from tests.ir import support

# `%n` is small and not negative, and nothing is known of `%k`.
HEADING = """
    %p: ptr = param data path=0
    %n: i64 = param value path=1
    %q: ptr = param data path=2
    %k: i64 = param value path=3
    %c: i1 = param value path=4
    %f: float = param value path=5
    %shared: ptr = buffer shared size=256 align=8
    %private: ptr = buffer private size=16 align=4
    %table: ptr = buffer constant size=4 align=4 data=01020304
start:
"""
_ARGUMENTS = (*support.LAUNCH.arguments, support.ARRAY, *(ScalarSpec(np.dtype(code)) for code in "q?f"))
LAUNCH = replace(support.LAUNCH, arguments=_ARGUMENTS)

# Ops such as a target might add, which no pass knows by name.
define("own_move", "(i64, read ptr, write ptr)", "Copies so many bytes.", owner="tests")
define("own_fetch", "(read ptr) -> N", "A load.", owner="tests", kind="access")
define("own_align", "(address ptr) -> ptr", "Rounds an address down.", owner="tests", forwards=True)
define("own_inverse", "(i64, i64) -> i64", "Modular, if there is one.", owner="tests", traps=True)
define("own_vote", "(i1) -> i1", "Any.", owner="tests", meets=Scope.GROUP, uniform=Uniform.IN_GROUP)
define("own_mode", "(i64)", "Sets a register that later ops read.", owner="tests", state="writes")


def launch(**changes):
    return replace(LAUNCH, **changes)


def parse(body):
    return read_text(HEADING + body)


def assert_body(function, body):
    support.assert_same(function, HEADING + body)


def check(run, before, after, *arguments):
    """Gives what the pass returns."""
    function = parse(before)
    result = run(function, *arguments)
    assert_body(function, after)
    return result


def check_unchanged(run, body, *arguments):
    return check(run, body, body, *arguments)


def transformed(run, body, *arguments):
    function = parse(body)
    run(function, *arguments)
    verify(function)
    return function


def compute(host, *numbers):
    """The host's results, given a number for each of its inputs."""
    slots = b"".join(slot(p.type, number) for p, number in zip(host.inputs, numbers, strict=True))
    found = host.function(host.inputs, list(host.results))(slots)
    dtypes = {"float": "f4", "double": "f8", "i8": "i1", "i32": "i4", "i64": "i8"}
    return [np.frombuffer(found, dtypes[p.type], 1, 8 * n)[0] for n, p in enumerate(host.results)]


def find(function, *ops):
    return [instr for instr in function.instructions() if instr.op in ops]


def counted_loop(first, limit, work="store[8] %p, %i", step=1):
    """`for i in range(first, limit, step): work`"""
    return f"""
        br test
    test:
        %i: i64 = phi start {first}, round %next
        %more: i1 = icmp[slt] %i, {limit}
        br %more, round, end
    round:
        {work}
        %next: i64 = add %i, {step}:i64
        br test
    end:
        ret"""


def store_at(index, value):
    """`p[index] = value`, whatever the value's size: see `interpreter`."""
    return f"%cell: ptr = ptradd %p, {index}\nstore[1] %cell, {value}"
