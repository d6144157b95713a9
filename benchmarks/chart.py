"""The CPU table as a chart: each peer's time over ours."""

from __future__ import annotations

from pathlib import Path

from benchmarks import kernels
from benchmarks.machine import processor
from benchmarks.results import Results

PEERS = {
    "pocl": ("PoCL", "#0072b2", "o"),
    "intel": ("Intel OpenCL", "#d55e00", "s"),
    "prange": ("numba.prange", "#009e73", "^"),
}


def draw(results: Results, path: Path) -> None:
    """The file's suffix picks the format."""
    from matplotlib import rc_context, ticker
    from matplotlib.figure import Figure

    rows = results.rows(kernels.ALL)
    figure = Figure(figsize=(7.5, 1.6 + 0.27 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for peer, (title, colour, marker) in PEERS.items():
        ratios = [results.ratio(row, (peer,), "ka") for row in rows]
        label = title if any(ratios) else f"{title} (not measured)"
        axes.plot([ratio or float("nan") for ratio in ratios], rows, marker, color=colour, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.set_xlabel("Peer's time / numba-ka's time (right of the line, numba-ka is faster)")
    axes.set_title(processor(), fontsize="medium")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    figure.legend(loc="outside upper center", ncols=len(PEERS), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=150)
