"""Checks with a planted fault, which stand in for a faulty back end in the tests of the shrinker."""

import ctypes
import resource
import threading
from dataclasses import replace

from .cases import WrongResult, differing, evaluate


def confuses_min_with_max(program, backend, compiled):
    right = evaluate(program, 32).results
    wrong = evaluate(replace(program, source=program.source.replace("group.min", "group.max")), 32).results
    if any(len(differing(wrong[name], right[name])) for name in right):
        raise WrongResult("planted")


def reads_beyond_an_array(program, backend, compiled):
    evaluate(program, 32)
    compiled()
    if "group.min" in program.source:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for buffer in program.instantiate()[0].values():
            ctypes.string_at(buffer.ctypes.data - 1, buffer.nbytes + 2)


def never_ends(program, backend, compiled):
    evaluate(program, 32)
    compiled()
    if "group.min" in program.source:
        threading.Event().wait()
