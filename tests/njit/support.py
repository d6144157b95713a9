import sys

import numba

import numba_ka as ka


@ka.kernel
def add(out, x: ka.Const, factor=1.0):
    i = ka.index()
    out[i] += factor * x[i]


@numba.njit(nogil=True)
def repeat_add(out, x, factor, rounds):
    for _ in range(rounds):
        add(out, x, factor, ndrange=out.size)


def python_calls(function, *args):
    """The names of the Python functions that run during a call of a compiled one."""
    names = []

    def note(frame, event, _):
        if event == "call" and "numba_ka" in frame.f_code.co_filename:
            names.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return names


def ran_on(function, *args):
    with ka.profile() as profile:
        function(*args)
    return [row.backend for row in profile.rows if row.launches]
