"""The interface between the runtime and a back end.

A back end is a subclass of `HostBackend` or `DeviceBackend`, exported as `BACKEND` by
`numba_ka.targets.<name>` or named by an entry point in the group `numba_ka.backends`.
For each launch the runtime

1. picks the back end (`locate`), describes the arrays (`view`) and makes a `Launch`;
2. gets an `Executable` from memory or else from `build`: the disk cache or `compile`, then `load`;
3. refuses what exceeds `limits` or would write to a read-only array;
4. calls `Executable.launch`, for a device between `upload` and `download` of any host arrays;
5. asks for an `Executable.shortcut`, which later launches try before all of this.

Importing a back end should not import Numba's compiler, so that a launch from the disk cache starts fast.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from numba_ka.errors import BackendUnavailable
from numba_ka.interface.metering import Meter
from numba_ka.interface.torch_compile import untraced
from numba_ka.specialization import Options, Traits

if TYPE_CHECKING:
    from numba_ka.interface.arrays import ArrayView
    from numba_ka.interface.launch import Launch
    from numba_ka.interface.request import Request
    from numba_ka.ir.program import Facts, Program

Shape = int | tuple[int, ...]

# (args, ndrange, groupsize, stream) as the user gave them, with keywords and defaults put in their places.
# Launches and returns True, or does nothing and returns False.
Shortcut = Callable[[tuple[Any, ...], Any, Any, Any], bool]


@dataclass(frozen=True)
class Limits:
    """The most that a launch may ask for."""

    group_items: int
    shared_bytes: int  # for each group
    private_bytes: int  # for each item


@dataclass(frozen=True)
class Capabilities:
    """What the device can do. A back end refuses, in `compile` or `load`, a kernel that needs more."""

    float64: bool = True
    atomics64: bool = True
    gpu: bool = False
    fence: bool = True  # `ka.fence`


@dataclass(frozen=True, repr=False)
class Inspection:
    """A kernel at each stage of its compilation."""

    typed: str  # Numba's IR, with types
    llvm: str
    asm: str  # native code, PTX, SPIR-V or OpenCL C
    report: str = ""  # what the optimiser did, for people
    ir: str = ""  # the shared IR that the target started from. The runtime fills it in


class Relaunch(partial[None]):
    """A bound launch that packs its arguments each time. The runtime calls it in the standard float mode."""


class Executable(ABC):
    """One specialisation of a kernel, ready to run. Several threads may launch it at once."""

    times_itself: ClassVar[bool] = False  # it tells `meter` of each launch; or else the host's clock does

    def __init__(self, name: str, facts: Facts) -> None:
        self.name = name
        self.facts = facts
        self.meter = Meter(name)

    @abstractmethod
    def launch(self, launch: Launch) -> None:
        """Run a launch that has at least one item. A device keeps `launch` alive until it has finished."""

    def bind(self, launch: Launch) -> Callable[[], None]:
        """A callable that repeats `launch`. Override it to pack the arguments once."""
        return Relaunch(self.launch, launch)

    def shortcut(self, launch: Launch) -> Shortcut | None:
        """A quick way to run later launches like this one, which has just run and staged nothing.

        The runtime has checked the choice of back end and the globals. The shortcut must check all else
        that `launch.specialization` and `launch.variant` assume, and that written arrays are writable.
        It must not keep the launch's arrays alive.
        """
        return None


class Backend(ABC):
    """A device, and the way to compile and run kernels on it."""

    name: str
    platform: str
    device: str
    limits: Limits
    capabilities: Capabilities = Capabilities()
    traits: Traits = Traits()
    wide_alignment: int = 0  # if set, arrays aligned to this many bytes get a specialisation of their own
    fixes_sizes: bool = False  # if set, short extents and strides may become `Specialization.sizes`
    on_host: ClassVar[bool]

    def __init_subclass__(cls) -> None:
        for name in ("empty", "zeros", "ones", "asarray", "synchronize"):  # what users call
            if isinstance(method := vars(cls).get(name), FunctionType):
                untraced(method)

    def __repr__(self) -> str:
        return f"<numba_ka back end {self.name!r}: {self.platform}, {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        from numba_ka.interface.registry import backend

        return backend, (self.name,)

    @property
    def subgroup_size(self) -> int:
        return self.traits.subgroup_size

    # Finding devices.

    @classmethod
    def open(cls, index: int) -> Backend:
        """The back end for "<name>:<index>", or BackendUnavailable with the remedy. Called once an index."""
        if index:
            raise BackendUnavailable(f"back end {cls.name!r} has only one device; leave out ':{index}'")
        return cls()

    @classmethod
    def device_count(cls) -> int:
        """How many indices `open` may accept. It can raise BackendUnavailable instead of giving 0."""
        return 1

    @classmethod
    def offline(cls) -> Backend | None:
        """A stand-in that can only `inspect`, for when `open` fails."""
        return None

    @classmethod
    def locate(cls, array: object) -> Backend | None:
        """The back end on whose device `array` lives, or None if it is not this family's kind of array."""
        return None

    # Compiling.

    def options(self, chosen: Options) -> Options:
        """The options to compile with, given those that the kernel's author chose."""
        return chosen

    def variant(self, launch: Launch) -> Hashable:
        """What `compile` needs to know of a launch beyond its specialisation. Its repr must be stable."""
        return None

    def general_variant(self, variant: Any) -> Hashable:
        """The same, less what `compile` ignores unless the kernel has `Facts.accumulates`."""
        return variant

    def cache_key(self) -> str | None:
        """All that `compile` depends on besides its arguments, such as the device. None: no disk cache."""
        return None

    def build(self, request: Request) -> Executable:
        """Compile and load. Only a back end that does not start from a Program overrides this."""
        return request.compile_and_load(self)

    def compile(self, program: Program, variant: Any) -> Any:
        """The device's code, in any form that pickles."""
        raise NotImplementedError

    def load(self, code: Any, name: str, facts: Facts) -> Executable:
        """Make ready what `compile` returned, maybe in another process. `facts` are the program's."""
        raise NotImplementedError

    @abstractmethod
    def inspect(self, request: Request) -> Inspection:
        """Compile `request.program()` without loading it."""

    # Arrays.

    @abstractmethod
    def empty(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        """A new, uninitialised array on this device."""

    @untraced
    def zeros(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        """A new array of zeros on this device."""
        return self.asarray(np.zeros(shape, dtype))

    @untraced
    def ones(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        """A new array of ones on this device."""
        return self.asarray(np.ones(shape, dtype))

    @abstractmethod
    def asarray(self, x: Any) -> Any:
        """`x` as an array on this device, copied only if it lives elsewhere."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for all launches, then deliver their prints and errors (see `reports`)."""


class HostBackend(Backend):
    """A back end that works on NumPy arrays in place, and whose launches block."""

    on_host = True

    def empty(self, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        return np.empty(shape, dtype)

    def asarray(self, x: Any) -> Any:
        from numba_ka.interface.transfer import to_numpy

        return to_numpy(x)

    def synchronize(self) -> None:
        """Nothing is ever in flight."""


class DeviceBackend(Backend):
    """A back end with memory of its own, whose launches are asynchronous."""

    on_host = False

    @abstractmethod
    def view(self, array: Any, stream: Any) -> ArrayView:
        """Describe an array that `locate` gave to this back end, for a launch on `stream` (or None)."""

    def reach(self, host: ArrayView) -> ArrayView | None:
        """The device's view of a host array that it can use in place. The launch must still block."""
        return None

    @abstractmethod
    def upload(self, data: np.ndarray[Any, Any], launch: Launch) -> ArrayView:
        """A device copy of these contiguous bytes, at least 16-byte aligned, in time for `launch`."""

    @abstractmethod
    def download(self, source: ArrayView, data: np.ndarray[Any, Any], launch: Launch) -> None:
        """Copy what `upload` returned into the bytes `data`. The launch has been waited for."""

    def place_of(self, launch: Launch) -> Hashable:
        """Equal for launches that can use the same device memory, such as those in one context."""
        return None

    def queue_of(self, launch: Launch) -> Hashable:
        """Equal for launches that run in turn. None for one that is recorded, to run at any later time."""
        return id(launch.stream)

    def allocator(self, launch: Launch) -> Callable[..., Any]:
        """As `empty`, for arrays in the place of this launch."""
        return self.empty

    def resident(self, values: np.ndarray[Any, Any], place: Any) -> Any:
        """A C-contiguous device copy of a global array, ready for any number of launches in that place."""
        return self.asarray(values)

    def wait(self, launch: Launch) -> None:
        """Wait for a launch with host arrays, and deliver its prints and errors."""
        self.synchronize()

    @abstractmethod
    def to_numpy(self, array: Any) -> np.ndarray[Any, Any]:
        """Synchronize, then copy one of this device's arrays, with any strides, to the host."""

    @abstractmethod
    def copyto(self, destination: Any, source: Any) -> None:
        """Fill a writable array of this device from a NumPy array or another, of equal shape and dtype."""
