"""Each example against an independent result, on each back end, and once as a script."""

import runpy
import sys

import numpy as np
import pytest

import numba_ka as ka
from examples import (
    attention,
    bsplines,
    find_a_race,
    heat,
    inverse_waves,
    molecular_dynamics,
    mpm,
    ray_tracer,
)
from tests.product.support import ROOT, require


def test_heat(backend):
    plate = np.random.default_rng(0).random((9, 21), np.float32)
    expected = plate.astype(np.float64)
    for _ in range(3):
        bend = np.diff(expected, 2, axis=0)[:, 1:-1] + np.diff(expected, 2, axis=1)[1:-1]
        expected[1:-1, 1:-1] += heat.RATE * bend
    np.testing.assert_allclose(heat.simulate(plate, 3), expected, rtol=1e-5)


def test_the_gradient_of_the_waves_misfit(backend):
    rng = np.random.default_rng(0)
    tank, speed = inverse_waves.Tank(rng.normal(size=(2, 5, 5)), steps=4), np.full((5, 5), 0.5)
    change = 1e-6 * rng.normal(size=speed.shape)
    low, high = (np.sum(tank.run(speed + sign * change) ** 2) for sign in (-1, 1))
    gradient = tank.gradient(speed, 2 * tank.run(speed))
    np.testing.assert_allclose(np.vdot(gradient, change), (high - low) / 2, 1e-6)


def test_bsplines_reproduce_polynomials(backend):
    """By Marsden's identity, (x - y)**degree has products of knots as its coefficients."""
    breaks, points = np.float32([0, 0.2, 0.7, 1]), np.linspace(0, 1, 41, dtype=np.float32)
    bases = bsplines.clamped_bases(breaks, 3, points)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(breaks, 2, mode="edge"), 3)
    assert bases.min() >= 0 and np.count_nonzero(bases, axis=0).max() == 4
    for y in (-1, 0, 0.5, 2):
        np.testing.assert_allclose((windows - y).prod(axis=1) @ bases, (points - y) ** 3, atol=1e-5)


def test_attention_with_ragged_sizes_and_scores_that_would_overflow(backend):
    rng = np.random.default_rng(0)
    heads, queries, keys = (1, 3, 35) if backend == "python" else (2, 131, 200)
    q, k, v = (
        rng.standard_normal((heads, *shape), np.float32) for shape in [(queries, 19), (keys, 19), (keys, 17)]
    )
    q[:, 0] *= 200
    np.testing.assert_allclose(attention.attention(q, k, v), attention.attention_in_numpy(q, k, v), atol=1e-4)


@pytest.mark.not_on("python")  # its 32,768 nodes would take minutes
def test_mpm_conserves_momentum_in_free_fall(backend):
    positions, velocities = mpm.tilted_block(50)
    spin = np.cross([0, 0, 3], positions - positions.mean(0)).astype(np.float32)
    start, end = mpm.simulate(positions, velocities + spin, steps=10, frames=1)
    expected = 10 * mpm.DT * velocities[0] + sum(range(1, 11)) * mpm.DT**2 * mpm.GRAVITY
    np.testing.assert_allclose((end - start).mean(0), expected, atol=2e-7)
    np.testing.assert_allclose(end - start, expected + 10 * mpm.DT * spin, atol=5e-4)


def test_the_ray_tracer_draws_what_its_source_does_in_python(backend):
    scene, image = ray_tracer.ring_on_a_floor(5, np.float64), np.empty((5, 6, 3))
    ray_tracer.render(scene, image, ndrange=image.shape[:2])
    for pixel in np.ndindex(image.shape[:2]):
        expected = ray_tracer.shade(scene, *ray_tracer.camera_ray(*pixel, image))
        np.testing.assert_allclose(image[pixel], expected, rtol=1e-9)
    assert len(np.unique(image.reshape(-1, 3), axis=0)) > 4


def all_pairs(position, box):
    apart = position[:, None].astype(np.float64) - position
    apart -= box * np.rint(apart / box)
    r = np.linalg.norm(apart, axis=2) + np.diag(np.full(len(position), np.inf))
    near = r < molecular_dynamics.CUTOFF
    force = (near * (48 * r**-14 - 24 * r**-8))[..., None] * apart
    return force.sum(axis=1), (near * (4 * (r**-12 - r**-6) - molecular_dynamics.SHIFT)).sum(axis=1) / 2


def test_a_step_of_molecular_dynamics(backend):
    position, velocity, box = molecular_dynamics.warm_lattice(4, density=0.125)
    position = (position + 0.15 * velocity - 1) % np.float32(box)  # pairs now lie across the edges
    simulation, dt = molecular_dynamics.Simulation(position, velocity, box), molecular_dynamics.DT
    simulation.step()

    halfway = velocity + dt / 2 * all_pairs(position, box)[0]
    moved = (position + dt * halfway) % box
    force, potential = all_pairs(moved, box)
    for array, expected in zip(
        simulation.atoms, (moved, halfway + dt / 2 * force, force, potential), strict=True
    ):
        np.testing.assert_allclose(ka.to_numpy(array), expected, rtol=1e-4, atol=1e-4)


def test_the_race_is_found_and_mended(backend, capsys):
    if backend == "debug":
        pytest.skip("the example runs debug beside another back end")
    find_a_race.main()
    racy, mended = capsys.readouterr().out.split("With both barriers")
    assert "race" in racy and "sums[lane] += earlier" in racy
    assert mended.strip().splitlines() == [f"{backend}: 0 of 64 sums are wrong", "debug: no race"]


@pytest.mark.not_on("python")
def test_torch_op(backend):
    require("torch")
    import torch

    from examples import torch_op

    torch_op.check("cuda" if backend == "cuda" and torch.cuda.is_available() else "cpu")


@pytest.fixture
def script(monkeypatch, tmp_path, capsys):
    """Runs an example on the CPU in an empty folder, and gives its output."""

    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        with ka.use("cpu"):
            runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "command",
    [
        "heat.py --side 64 --steps 100",
        "bsplines.py --degrees 3",
        "inverse_waves.py --side 24 --steps 20 --rounds 3",
        "mpm.py --steps 2 --frames 1",
        "ray_tracer.py --height 30 --detail 8",
    ],
)
def test_pictures(script, command):
    require("matplotlib")
    from matplotlib.image import imread

    pixels = imread(script(*command.split()).split()[-1])[..., :3]
    assert (np.ptp(pixels, axis=2) > 0.2).mean() > 0.01  # axes and text alone have no colour


def test_molecular_dynamics_conserves_energy(script):
    table = np.loadtxt(script("molecular_dynamics.py", "--side", "8", "--steps", "100").splitlines()[1:])
    steps, kinetic, _, total = table.T
    assert steps.tolist() == [0, 50, 100] and np.ptp(total) < 0.01 < np.ptp(kinetic)


def test_attention_as_a_script(script):
    assert float(script("attention.py").split()[-1]) < 1e-5
