"""A real pdb, in a process of its own, driven through its standard input."""

import os
import re
import subprocess
import sys

import pytest

PROGRAM = """\
import numpy as np
import numba_ka as ka

@ka.function
def halved(value):
    return value / 2

@ka.kernel(groupsize=4)
def reverse(x, chosen):
    i, me = ka.index(), ka.index(ka.Local)
    tile = ka.shared(4, x.dtype)
    tile[me] = x[i]
    if i == chosen:
        breakpoint()
    mine = tile[me]
    ka.synchronize()
    other = tile[3 - me]
    x[i] = halved(other)

for line in open("cases"):
    x = np.arange(8, dtype=np.float32) * 2
    print("case")
    try:
        reverse(x, int(line), ndrange=8, backend="python")
    except Exception as error:
        print("raised", repr(error))
    print("result", x.tolist())
"""
RIGHT = "result [3.0, 2.0, 1.0, 0.0, 7.0, 6.0, 5.0, 4.0]"
# From Python 3.13 on, pdb stops in the line of `breakpoint()` and not after it.
ARRIVE = ["next"] * (sys.version_info >= (3, 13))

# For each case, the item that stops and the commands.
CASES = {
    "barrier": (5, ["next", "p tile", "next", "p i, mine, tile", "p ka.index(), ka.indices(ka.Group)", "c"]),
    "step": (3, ["next", "next", "next", "step", "args", "step", "step", "step", "step", "continue"]),
    "turn": (1, ["next", "step", "step", "step", "p 'now', i", "continue"]),
    "edit": (1, ["next", "next", "next", "other = 100", "tile[0] = 50", "continue"]),
    "bad edit": (1, ["next", "next", "next", "other = 'text'", "continue"]),
    "waiting item": (2, ["tbreak 17, ka.index() == 0", "continue", "p 'in', i", "continue"]),
    "leave": (7, ["next"] * 5 + ["p 'at', line", "continue"]),
    "refused": (0, ["ka.synchronize()", "p sorted(locals())", "continue"]),
}


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pdb")
    (folder / "program.py").write_text(PROGRAM)
    (folder / "cases").write_text("".join(f"{item}\n" for item, _ in CASES.values()))
    commands = [command for _, commands in CASES.values() for command in ARRIVE + commands]
    environment = {**os.environ, "HOME": str(folder), "PYTHONBREAKPOINT": "pdb.set_trace"}
    finished = subprocess.run(
        [sys.executable, "program.py"],
        input="\n".join(commands) + "\n",
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return dict(zip(CASES, finished.stdout.split("case\n")[1:], strict=True))


def stops(session):
    """The function and line of each stop. One in another file fails."""
    found = re.findall(r"> (\S+)\((\d+)\)([\w<>]+)\(\)", session)
    assert {os.path.basename(file) for file, _, _ in found} == {"program.py"}
    return [(function, int(line)) for _, line, function in found][len(ARRIVE) :]


def test_next_crosses_a_barrier_in_the_same_item(sessions):
    session = sessions["barrier"]
    assert stops(session) == [("reverse", 15), ("reverse", 16), ("reverse", 17)]
    assert "array([ 8., 10., nan, nan], dtype=float32)" in session
    assert "(5, np.float32(10.0), array([ 8., 10., 12., 14.], dtype=float32))" in session
    assert "(5, (1,))" in session and RIGHT in session


def test_step_enters_a_helper_and_then_the_next_item(sessions):
    session = sessions["step"]
    expected = [("reverse", 18), ("halved", 4), ("halved", 6), ("halved", 6), ("reverse", 18), ("reverse", 8)]
    assert stops(session)[3:] == expected
    assert "halved()->np.float32(0.0)" in session and RIGHT in session
    assert re.search(r"\(Pdb\) value = \S*0\.0\S*\n\(Pdb\)", session)


def test_step_at_a_barrier_goes_to_the_next_item(sessions):
    assert stops(sessions["turn"])[1:] == [("reverse", 16), ("reverse", 8), ("reverse", 10), ("reverse", 11)]
    assert "('now', 2)" in sessions["turn"]


def test_changed_numbers_and_elements_take_effect(sessions):
    assert "result [3.0, 50.0, 1.0, 25.0, 7.0" in sessions["edit"]
    assert "`other` has the type float32, so a debugger cannot set it to 'text'" in sessions["bad edit"]


def test_a_breakpoint_reaches_an_item_that_was_already_waiting(sessions):
    assert stops(sessions["waiting item"]) == [("reverse", 15), ("reverse", 17)]
    assert "('in', 0)" in sessions["waiting item"]


def test_stepping_past_the_last_item_returns_to_the_launch(sessions):
    assert stops(sessions["leave"])[-1] == ("<module>", 27)


def test_the_prompt_has_the_users_variables_and_no_barriers(sessions):
    assert "ka.synchronize() cannot be called from a debugger" in sessions["refused"]
    assert "['__ka__', 'chosen', 'i', 'me', 'tile', 'x']" in sessions["refused"]
