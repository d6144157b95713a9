"""Misuses of ka.group.matmul that only `debug` can see."""

import numpy as np
import pytest

import numba_ka as ka


@ka.kernel(groupsize=4)
def within(x, starts, steps):
    a, b, out = x[starts[0] :: steps[0]][:3], x[starts[1] :: steps[1]][:3], x[starts[2] :: steps[2]][:3]
    ka.group.matmul(a[:, 0:6:2], b[:, 0:6:2], out[:, starts[3] :: 2][:, :3])


def test_an_out_that_overlaps_an_input_is_reported_exactly():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(60):
        x = np.zeros((12, 10), np.float32)
        starts, steps = np.append(rng.integers(4, 8, 3), rng.integers(0, 5)), rng.choice([-2, -1, 1, 2], 3)
        a, b, out = (x[start::step][:3] for start, step in zip(starts, steps, strict=False))
        shared = [np.shares_memory(view[:, 0:6:2], out[:, starts[3] :: 2][:, :3]) for view in (a, b)]
        verdicts.add(tuple(shared))
        if any(shared):
            names = "|".join(name for name, overlaps in zip("ab", shared, strict=True) if overlaps)
            with pytest.raises(ValueError, match=rf"`out` of ka.group.matmul\(\) overlaps `({names})`"):
                within(x, starts, steps, ndrange=4, backend="debug")
        else:
            within(x, starts, steps, ndrange=4, backend="debug")
    assert len(verdicts) == 4


@pytest.mark.parametrize(("odd", "name"), [*enumerate(["a", "b", "out", "accumulate"])])
def test_items_that_pass_different_views_are_reported(odd, name):
    x = np.ones((2, 5, 5), np.float32)
    with pytest.raises(ValueError, match=f"passes another `{name}`.*item 3") as error:
        disagree(x, x.copy(), odd, ndrange=4, backend="debug")
    assert "ka.group.matmul(" in "".join(error.value.__notes__)


@ka.kernel(groupsize=4)
def disagree(x: ka.Const, out, odd):
    which = odd if ka.index() == 3 else -1
    ka.group.matmul(x[int(which == 0)], x[0].T if which == 1 else x[0], out[int(which == 2)], which == 3)


@pytest.mark.slow
def test_races_and_unwritten_elements_are_found_inside_a_product():
    @ka.kernel(groupsize=4)
    def careless(x: ka.Const, out, adds):
        tile = ka.shared((5, 5), np.float32)
        ka.group.matmul(x, x, tile, accumulate=adds)
        ka.group.matmul(x, tile, out, accumulate=True)

    x = np.ones((5, 5), np.float32)
    with pytest.raises(ka.UninitializedError, match=r"(?s)tile.*accumulate=adds"):
        careless(x, x.copy(), True, ndrange=4, backend="debug")
    with pytest.raises(ka.RaceError, match=r"(?s)out.*tile, out"):
        careless(x, x.copy(), False, ndrange=8, backend="debug")
