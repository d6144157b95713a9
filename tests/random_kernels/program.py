"""A kernel with its launch, all as Python source."""

import math
import re
from dataclasses import dataclass

import numpy as np

from .arrays import guarded, sample

IMPORTS = "import math\nimport numpy as np\nimport numba_ka as ka\n"


def names_in(source):
    return set(re.findall(r"(?<![.\w])[a-z]\w*", source))


@dataclass(frozen=True)
class Geometry:
    ndrange: tuple[range, ...]
    groupsize: tuple[int, ...]
    full_groups: bool = False

    @property
    def num_groups(self):
        return tuple(-(-len(axis) // size) for axis, size in zip(self.ndrange, self.groupsize, strict=True))

    @property
    def extents(self):
        if self.full_groups:
            return tuple(count * size for count, size in zip(self.num_groups, self.groupsize, strict=True))
        return tuple(len(axis) for axis in self.ndrange)

    @property
    def items(self):
        return math.prod(self.extents)

    @property
    def group_items(self):
        return math.prod(self.groupsize)


@dataclass(frozen=True)
class Program:
    source: str  # helpers, and then `kernel` without its decorator
    geometry: Geometry
    buffers: tuple[tuple[str, str], ...]  # the name and the expression of each piece of memory
    arguments: tuple[tuple[str, str], ...]  # those of each parameter: a number, or a view of a buffer

    def instantiate(self):
        """New buffers by name, and the arguments."""
        names = {"np": np, "math": math, "guarded": guarded, "sample": sample}
        buffers = {name: eval(text, names) for name, text in self.buffers}
        return buffers, [eval(text, names | buffers) for _, text in self.arguments]

    def module(self):
        geometry = self.geometry
        full = ", full_groups=True" if geometry.full_groups else ""
        decorator = f"@ka.kernel(groupsize={geometry.groupsize}{full}, cache=False)"
        return IMPORTS + "\n" + self.source.replace("def kernel(", f"{decorator}\ndef kernel(")

    def script(self, backend):
        """A script that makes the launch, if it is run from the repository's root."""
        arguments = "".join(f"{name}={text}, " for name, text in self.arguments)
        return "\n".join(
            [
                "from tests.random_kernels.arrays import guarded, sample",
                self.module().rstrip() + "\n",
                *(f"{name} = {text}" for name, text in self.buffers),
                f"kernel({arguments}ndrange={self.geometry.ndrange}, backend={backend!r})",
            ]
        )
