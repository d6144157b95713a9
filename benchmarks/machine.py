"""The machine that the benchmarks run on."""

from __future__ import annotations

import os
import platform
import time
from pathlib import Path


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


class OtherWork:
    """Notices processes other than ours and our children, which make timings meaningless. Linux only."""

    def __init__(self) -> None:
        self.start, self.used = time.monotonic(), self._cpu_seconds()

    def warning(self) -> str:
        cores = (self._cpu_seconds() - self.used) / (time.monotonic() - self.start)
        return f"**Noisy run:** other processes kept {cores:.0%} of a CPU busy." if cores > 0.1 else ""

    @staticmethod
    def _cpu_seconds() -> float:
        counters = Path("/proc/stat")
        if not counters.exists():
            return 0.0
        user, nice, system = map(int, counters.read_text().split()[1:4])
        return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])
