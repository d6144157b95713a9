"""Back ends that show what the runtime does, and a way to run a script in a fresh interpreter."""

import ctypes
import functools
import os
import subprocess
import sys
import textwrap

import numpy as np

from numba_ka.interface.arrays import ArrayView
from numba_ka.interface.base import DeviceBackend, Executable, Limits
from numba_ka.ir.program import Facts
from numba_ka.native import jit
from numba_ka.specialization import Parameter, argument_parameters
from numba_ka.targets.cpu import CpuBackend
from numba_ka.targets.cpu.executable import CpuExecutable, ObjectCode

SHOW_SLOTS = """
define i32 @ka_run(ptr %block, ptr %scratch, i64 %first, i64 %last) {
  %report = load ptr, ptr %block
  %second = getelementptr i64, ptr %block, i64 1
  %context = load ptr, ptr %second
  %slots = getelementptr i64, ptr %block, i64 2
  %stop = call i32 %report(ptr %context, i64 %last, ptr %slots)
  ret i32 %stop
}
"""
WIDTHS = {"ptr": 8, "i64": 8, "i32": 4, "i16": 2, "i8": 1, "double": 8, "float": 4}


@functools.cache
def show_slots_image():
    return jit.compile_object(SHOW_SLOTS, jit.host(), level=0)


class Recorder(CpuBackend):
    """Compiles nothing, and logs (specialisation, variant, units, slots) through the real launch paths."""

    def __init__(self, uses_groups=True, written=()):
        super().__init__()
        self.uses_groups, self.written = uses_groups, written
        self.requests, self.log, self.general_launches = [], [], 0

    def build(self, request):
        self.requests.append(request)
        spec = request.specialization
        parameters = argument_parameters(spec.arguments)
        parameters += [
            p._replace(role="narrowed", type="float") for p in parameters if p[:2] == ("value", "double")
        ]
        for role in ("ndrange", "range_start", "num_groups"):
            parameters += [Parameter(role, "i64", (), axis) for axis in range(len(spec.groupsize))]
        facts = Facts(tuple(parameters), dict.fromkeys(self.written, ()), (), self.uses_groups, 0, 0)
        return RecordingExecutable(self, request, facts)

    @property
    def specialization(self):
        return self.log[-1][0]


class RecordingExecutable(CpuExecutable):
    def __init__(self, recorder, request, facts):
        super().__init__(
            ObjectCode(show_slots_image(), 0, 1, (), request.specialization.groupsize), request.name, facts
        )
        self._plan.small_units = 2**62
        self.recorder = recorder

        def record(units, address):
            slots = [
                ctypes.string_at(address + 8 * n, WIDTHS[p.type]) for n, p in enumerate(facts.parameters)
            ]
            recorder.log.append((request.specialization, request.variant, units, slots))

        self.on_report = record

    def launch(self, launch):
        self.recorder.general_launches += 1
        super().launch(launch)


class Counting(CpuBackend):
    compiles = 0

    def compile(self, program, variant):
        self.compiles += 1
        return super().compile(program, variant)


class Twin(DeviceBackend):
    """A device whose memory is a second allocation on the host, and whose code is the CPU's."""

    name = platform = device = "twin"
    limits = Limits(group_items=256, shared_bytes=1024, private_bytes=64)
    traits = CpuBackend.traits

    def __init__(self):
        self.cpu = CpuBackend()
        self.uploads, self.downloads, self.error = [], [], None

    def compile(self, program, variant):
        return self.cpu.compile(program, variant)

    def load(self, code, name, facts):
        return TwinExecutable(self, self.cpu.load(code, name, facts))

    def upload(self, data, launch):
        self.uploads.append(data.size)
        return ArrayView.of_numpy(data.copy())._replace(space=self)

    def download(self, source, data, launch):
        self.downloads.append(data.size)
        np.copyto(data, source.owner)

    def synchronize(self):
        error, self.error = self.error, None
        if error is not None:
            raise error

    inspect = empty = asarray = view = to_numpy = copyto = None


class TwinExecutable(Executable):
    def __init__(self, device, inner):
        super().__init__(inner.name, inner.facts)
        self.device, self.inner = device, inner

    def launch(self, launch):
        assert all(view.space is self.device for view in launch.arrays.values())
        try:
            self.inner.launch(launch)
        except Exception as error:
            self.device.error = error


def run_script(path, source=None, **environment):
    """The script's output, when run on the CPU with the default thread count."""
    if source is not None:
        path.write_text(textwrap.dedent(source))
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("KA_BACKEND", "NUMBA_NUM_THREADS")
    }
    result = subprocess.run(
        [sys.executable, "-B", path], env=inherited | environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout
