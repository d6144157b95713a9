"""Recovers a map of wave speeds from how a few waves look after 200 time steps. Writes inverse_waves.png.

The one kernel is the time step. `ka.vjp` takes the misfit's gradient back through each launch of it.
"""

import argparse

import numpy as np

import numba_ka as ka

BACKGROUND = 0.5  # cells a step; the scheme is stable up to 0.7


@ka.kernel
def step(speed: ka.Const, before: ka.Const, now: ka.Const, after):
    shot, i, j = ka.indices()
    u = now[shot]
    curvature = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
    after[shot, i, j] = 2 * u[i, j] - before[shot, i, j] + speed[i, j] ** 2 * curvature


class Tank:
    """Waves that start from rest between fixed walls. It keeps every state, for the way back."""

    def __init__(self, start, steps):
        self.backend, (shots, side, _) = ka.backend(), start.shape
        self.states = [self.backend.asarray(start.copy()) for _ in range(steps + 2)]
        self.interior = shots, range(1, side - 1), range(1, side - 1)

    def run(self, speed):
        speed = self.backend.asarray(speed)
        for t in range(len(self.states) - 2):
            step(speed, *self.states[t : t + 3], ndrange=self.interior)
        return ka.to_numpy(self.states[-1]).copy()

    def gradient(self, speed, of_last):
        """With respect to the speeds of the last run, given that with respect to its last state."""
        speed = ka.Dual(self.backend.asarray(speed), self.backend.asarray(np.zeros_like(speed)))
        cotangents = [self.backend.asarray(array) for array in (0 * of_last, 0 * of_last, of_last.copy())]
        for t in reversed(range(len(self.states) - 2)):
            ka.vjp(step)(speed, *map(ka.Dual, self.states[t : t + 3], cotangents), ndrange=self.interior)
            # What the step overwrote now has a cotangent of zero, so its array serves the next earlier state.
            cotangents.insert(0, cotangents.pop())
        return ka.to_numpy(speed.derivative)


def hidden_speeds(side):
    """A slow ring and a fast bar."""
    y, x = np.mgrid[:side, :side] / side
    ring = np.exp(-(((np.hypot(x - 0.4, y - 0.6) - 0.18) / 0.05) ** 2))
    bar = np.exp(-(((x - 0.6) / 0.25) ** 6) - ((y - 0.2) / 0.05) ** 2)
    return np.float32(BACKGROUND * (1 - 0.06 * ring + 0.06 * bar))


def ripples(shots, side):
    """Random sums of the tank's lower modes."""
    modes = np.sin(np.outer(np.arange(1, side // 4), np.linspace(0, np.pi, side)))
    amplitudes = np.random.default_rng(0).normal(size=(shots, len(modes), len(modes)))
    return np.float32(modes.T @ amplitudes @ modes / len(modes))


def recover(tank, observed, rounds):
    """By Adam's method. Gives the speeds, and the misfit of each round."""
    speed = np.full(observed.shape[1:], BACKGROUND, np.float32)
    mean, square, misfits = 0, 0, []
    for count in range(1, rounds + 1):
        residual = tank.run(speed) - observed
        gradient = tank.gradient(speed, 2 * residual)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.99 * square + 0.01 * np.mean(gradient**2)
        speed -= 0.001 * mean / (1 - 0.8**count) / np.sqrt(square / (1 - 0.99**count))
        misfits.append(float(np.sum(residual**2)))
        print(f"\rround {count} of {rounds}: misfit {misfits[-1]:<10.3g}", end="", flush=True)
    print()
    return speed, misfits


def draw(truth, found, misfits, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    *maps, progress = figure.subplots(1, 3)
    for axes, title, speed in zip(maps, ("Hidden", "Recovered"), (truth, found), strict=True):
        image = axes.imshow(speed, cmap="RdBu_r", vmin=truth.min(), vmax=truth.max(), origin="lower")
        axes.set(title=title, xlabel="column", ylabel="row")
    figure.colorbar(image, ax=maps, label="speed, in cells a step")
    progress.semilogy(range(1, len(misfits) + 1), misfits)
    progress.set(title="Misfit", xlabel="round", ylabel="sum of squares")
    figure.savefig(path)
    print("wrote", path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=96)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=80)
    parser.add_argument("--out", default="inverse_waves.png")
    options = parser.parse_args()
    truth, tank = hidden_speeds(options.side), Tank(ripples(8, options.side), options.steps)
    found, misfits = recover(tank, tank.run(truth), options.rounds)
    error = np.linalg.norm(found - truth) / np.linalg.norm(BACKGROUND - truth)
    print(f"the error in the speeds is {error:.1%} of what it was")
    draw(truth, found, misfits, options.out)
