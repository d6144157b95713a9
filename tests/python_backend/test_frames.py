"""What a debugger sees: the user's frames, lines and variables, and nothing of ours."""

import collections
import gc
import math
import sys
import threading
import traceback
import weakref

import numba
import numpy as np
import pytest

import numba_ka as ka

from ..conformance.support import define, kernel_from, marked_line

Event = collections.namedtuple("Event", "kind file function line variables result")
Pair = collections.namedtuple("Pair", "left right")


def events_of(launch):
    """All that a trace function is told from the first kernel frame to the last."""
    events = []

    def record(frame, kind, result):
        code = frame.f_code
        variables = {name: value for name, value in frame.f_locals.items() if name != "__ka__"}
        events.append(Event(kind, code.co_filename, code.co_name, frame.f_lineno, variables, result))
        return record

    before = sys.gettrace()
    sys.settrace(record)
    try:
        launch()
    finally:
        sys.settrace(before)
    ours = [n for n, event in enumerate(events) if event.file == __file__]
    return events[ours[0] : ours[-1] + 1]


def traced_launch(kernel, *args, **launch):
    return events_of(kernel.bind(*args, **launch))


def last_variables(kernel, *args):
    return traced_launch(kernel, *args, ndrange=1)[-1].variables


def clamp(value, top):
    if value > top:
        return top
    return value


def wander(x, n):
    total = 0.0
    unused = 3
    for k in range(n):
        if k == 1:
            continue
        elif k == 4 and n > 2:
            break
        total += x[k] if k % 2 else -x[k] * unused
    while n > 2:
        n -= 2
        a, b = n, clamp(n, 2)
        x[a] = b + math.sqrt(total * total) + x[:3].sum() + n // 0.5
    x[0] = total


@pytest.mark.parametrize("n", [0, 3, 6])
def test_lines_and_values_are_those_of_plain_python(n):
    def summary(events):
        own = [event for event in events if event.file == __file__ and event.function != "<lambda>"]
        numbers = [{k: v for k, v in event.variables.items() if k != "x"} for event in own]
        return [(e.kind, e.function, e.line, shown, e.result) for e, shown in zip(own, numbers, strict=True)]

    seen = traced_launch(ka.kernel(wander), np.arange(8.0), n, ndrange=1)
    assert {event.file for event in seen} == {__file__}
    assert summary(seen) == summary(events_of(lambda: wander(np.arange(8.0), n)))


def test_no_frame_of_the_library_or_the_scheduler_is_traced(capsys):
    @numba.njit
    def larger(a, b):
        return max(a, b)

    @ka.kernel(groupsize=3)
    def busy(x, z):
        i = ka.index()
        tile = ka.shared(3, np.float32)
        tile[:] = math.gamma(x[i])
        ka.synchronize()
        ka.atomic.add(x, 0, ka.group.reduce(tile[i % 3], larger))
        print(z**i, x[1:].size)

    events = traced_launch(busy, np.ones(5, np.float32), 1j, ndrange=5)
    assert {(event.file, event.function) for event in events} == {(__file__, "busy"), (__file__, "larger")}
    assert sum(event.kind == "line" and event.function == "busy" for event in events) == 5 * 6
    assert len(capsys.readouterr().out.splitlines()) == 5


def test_numbers_show_their_types_also_after_a_merge():
    @ka.kernel
    def numbers(x, h, weak):
        acc, count = 0.0, 0
        for k in range(x.size):
            acc += x[k]
            count += 1
        hashed, wide, small = h[0] * 3, np.uint64(count - 4), np.int8(count + 250)
        flag, scaled, z = acc > 0, weak * count, complex(acc, 1)
        x[0] = hashed + wide + small + flag + scaled + z.real

    shown = last_variables(numbers, np.float32([0.1, 0.2, 0.3]), np.uint32([2**31 + 1]), 0.1)
    acc = np.float32(0.1) + np.float32(0.2) + np.float32(0.3)
    expected = {"acc": acc, "count": 3, "k": 2, "hashed": np.uint32(2**31 + 3), "wide": np.uint64(2**64 - 1)}
    expected |= {"small": np.int8(-3), "flag": True, "scaled": 0.1 * 3, "z": np.complex64(acc + 1j)}
    assert {name: repr(shown[name]) for name in expected} == {k: repr(v) for k, v in expected.items()}


def test_compound_values_are_shown_and_outlive_the_launch():
    captured = 7

    @ka.kernel
    def compound(m: ka.Const, people, n):
        tile, column, person = ka.shared((2, 2), np.float32), m[::-1, 1], people[1]
        tile[0, 0] = captured
        pair, maybe, word = Pair(n, (column, 2)), n if n > 5 else None, "odd" if n % 2 else "even"
        steps, part, text = range(n), slice(n), f"{n:03}"
        print(pair.left, maybe, word, len(steps), part.stop, text, person.age)

    people = np.array([(1, 2.0), (3, 4.0)], [("age", "i1"), ("height", "f8")])
    shown = last_variables(compound, np.arange(6).reshape(3, 2), people, 3)
    gc.collect()
    np.testing.assert_array_equal(shown["tile"], [[7, np.nan], [np.nan, np.nan]])
    assert shown["column"].tolist() == shown["pair"].right[0].tolist() == [5, 3, 1]
    assert shown["person"] == people[1] and shown["people"] is people and not shown["column"].flags.writeable
    names = ("captured", "maybe", "word", "steps", "part", "text")
    assert [shown[name] for name in names] == [7, None, "odd", range(3), slice(3), "003"]


def test_a_nested_function_shows_what_it_captured():
    @ka.kernel
    def outer(x):
        scale = x[0] * 2
        x[1] = (lambda value: value * scale)(x[1])

    events = traced_launch(outer, np.array([3, 5]), ndrange=1)
    (returned,) = [event for event in events if (event.kind, event.function) == ("return", "<lambda>")]
    assert (returned.variables, returned.result) == ({"value": 5, "scale": 6}, 30)


def test_names_of_the_users_never_clash_with_ours():
    lines = ["int, abs, v0, größe = i + 1, -i, 2.5, 1", "arg = cell = np.int32(v0 * int)"]
    out = np.zeros(3)
    kernel_from("float", [*lines, "float[i] = arg + cell + abs + größe"])(out, ndrange=3)
    assert out.tolist() == [5, 10, 13]


def test_code_without_source_keeps_its_file_and_lines():
    namespace = {"ka": ka}
    exec(compile("\n" * 300 + "def f(x):\n    i = ka.index()\n    x[i] = 1", "<nowhere>", "exec"), namespace)
    with pytest.raises(ka.BoundsError) as caught:
        ka.kernel(namespace["f"])(np.zeros(2), ndrange=3)
    assert tuple(traceback.extract_tb(caught.tb)[-1])[:3] == ("<nowhere>", 303, "f")


def test_jumps_reach_across_a_long_loop():
    lines = ["for k in range(3):", *[f"    if k == {n % 3}: x[i] += {n}" for n in range(30)]]
    x = np.zeros(2, np.int64)
    kernel_from("x", lines)(x, ndrange=2)
    assert x.tolist() == [sum(range(30))] * 2


def test_a_traceback_ends_in_the_faulty_item_with_its_variables():
    @ka.function
    def first_total(row):
        return row[:0].max()  # helper

    @ka.kernel(groupsize=4)
    def fail(m):
        i = ka.index()
        ka.synchronize()
        if i == 6:
            m[0, 0] = first_total(m[i])  # call

    with pytest.raises(ValueError, match="item 6") as caught:
        fail(np.zeros((8, 2)), ndrange=8)
    (outer, outer_line), (inner, inner_line) = list(traceback.walk_tb(caught.tb))[-2:]
    assert (outer_line, inner_line) == (marked_line("call"), marked_line("helper"))
    assert outer.f_locals["i"] == 6 and repr(inner.f_locals["__ka__"]) == "<item 6>"
    assert eval("np.size(row)", inner.f_globals, inner.f_locals) == 2


@pytest.mark.parametrize(
    ("line", "error"),
    [
        ("assert i != 2", AssertionError),
        ("x[:0].min()", ValueError),
        ("if i: ka.synchronize()", ka.BarrierError),
    ],
)
def test_tracing_still_works_after_a_fault(line, error):
    kernel = kernel_from("x", ["ka.synchronize()", line, "ka.synchronize()"])
    with pytest.raises(error):
        kernel(np.zeros(1), ndrange=4)
    assert [event.kind for event in events_of(lambda: None)] == ["call", "line", "return"]


def test_an_interrupt_ends_the_launch_and_leaves_tracing_on(monkeypatch):
    class Interrupting:
        def write(self, text):
            raise KeyboardInterrupt

    x = np.zeros(4)
    kernel = kernel_from("x", ["ka.synchronize()", "if i == 2: print(i)", "ka.synchronize()", "x[i] = 1"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sys, "stdout", Interrupting())
        kernel(x, ndrange=4)
    assert not x.any() and events_of(lambda: None)


def test_a_launch_keeps_neither_arguments_nor_globals_alive():
    namespace = define("def fill(x):\n    ka.synchronize()\n    x[1:][0] = 1", OTHER=np.zeros(1))
    x = np.zeros(2)
    references = weakref.ref(x), weakref.ref(namespace["OTHER"])
    kernel = ka.kernel(namespace["fill"])
    kernel(np.zeros(2), ndrange=2)
    gc.disable()
    try:
        kernel(x, ndrange=2)
        del x, namespace["OTHER"]
        assert all(reference() is None for reference in references)
    finally:
        gc.enable()


def test_threads_launch_at_once():
    count, total = kernel_from("x", ["ka.atomic.add(x, 0, ka.group.sum(1))"], groupsize=8), np.zeros(1, int)
    threads = [threading.Thread(target=count.bind(total, ndrange=800)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total[0] == 3 * 800 * 8
