"""Heat spreads through a plate with cold edges. Writes heat.png.

The arrays stay on the device, the launch covers the interior only, and `bind` checks it once for all steps.
"""

import argparse

import numpy as np

import numba_ka as ka

RATE = 0.2  # diffusivity * dt / dx**2; the scheme is stable up to 0.25


@ka.kernel
def diffuse(old: ka.Const, new):
    i, j = ka.indices()
    around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
    new[i, j] = old[i, j] + RATE * (around - 4 * old[i, j])


def hot_shapes(side):
    """A ring, a disc and a bar at 100 degrees."""
    y, x = np.mgrid[:side, :side] / side
    ring = abs(np.hypot(x - 0.35, y - 0.6) - 0.2) < 0.035
    disc = np.hypot(x - 0.77, y - 0.72) < 0.08
    bar = (abs(x - 0.6) < 0.28) & (abs(y - 0.2) < 0.04)
    return np.float32(100) * (ring | disc | bar)


def simulate(plate, steps):
    """The plate after so many steps."""
    backend = ka.backend()
    plates = backend.asarray(plate.copy()), backend.asarray(plate.copy())
    interior = tuple(range(1, extent - 1) for extent in plate.shape)
    launches = diffuse.bind(*plates, ndrange=interior), diffuse.bind(*plates[::-1], ndrange=interior)
    for step in range(steps):
        launches[step % 2]()
        if (step + 1) % 100 == 0:
            backend.synchronize()
            print(f"\rstep {step + 1} of {steps}", end="", flush=True)
    print()
    return ka.to_numpy(plates[steps % 2])


def draw(plates_by_title, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, (title, plate) in zip(figure.subplots(1, 2), plates_by_title.items(), strict=True):
        image = axes.imshow(plate, cmap="inferno", vmin=0, vmax=100, origin="lower")
        axes.set(title=title, xlabel="column", ylabel="row")
    figure.colorbar(image, ax=figure.axes, label="temperature")
    figure.savefig(path)
    print("wrote", path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--out", default="heat.png")
    options = parser.parse_args()
    start = hot_shapes(options.side)
    draw({"At the start": start, f"After {options.steps} steps": simulate(start, options.steps)}, options.out)
