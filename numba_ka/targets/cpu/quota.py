"""The CPU time that Linux's control groups allow this process, as with `docker run --cpus`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def quota_in_cores(process: Path = Path("/proc/self")) -> int | None:
    """Rounded up. The tightest quota of the process's group and those above it holds."""
    quotas = []
    with suppress(OSError, ValueError):
        quotas = [quota for group in _groups(process) if (quota := _quota(group))]
    return min(quotas, default=None)


def _groups(process: Path) -> Iterator[Path]:
    """The folder of each group that the process is in, under version 1 or 2."""
    paths = {}  # by controller, which is "" under version 2
    for line in (process / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, path = line.split(":", 2)
        paths.update(dict.fromkeys(controllers.split(","), Path(path)))
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        controller = "" if kind == "cgroup2" else "cpu"
        if controller in paths and (kind == "cgroup2" or (kind == "cgroup" and "cpu" in options.split(","))):
            root, folder = mount.split(" ")[3:5]
            # A container sees only its own part of the tree.
            own = paths[controller]
            inside = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (Path(folder, group) for group in (inside, *inside.parents))


def _quota(group: Path) -> int | None:
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no quota is spelled "max" or -1
            time, period = (int(word) for file in files for word in (group / file).read_text().split())
            if time > 0 and period > 0:
                return -(-time // period)
    return None
