"""An array's own queue is ordered with a launch or a copy that uses the array from another."""

import time

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import to_device

import numba_ka as ka


@ka.kernel
def copy(out, source: ka.Const):
    out[ka.index()] = source[ka.index()]


USES = {
    "launch": lambda out, source: copy(out, source, ndrange=4),
    "stream": lambda out, source: copy(out, source, ndrange=4, stream=out.queue),
    "bound": lambda out, source: copy.bind(out, source, ndrange=4)(),
    "copyto": ka.copyto,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("own", ["another", "out of order"])
def test_a_later_write_does_not_overtake_a_read(device, use, own):
    if own == "another":
        queues = cl.CommandQueue(device.context), cl.CommandQueue(device.context)
    else:
        unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        queues = (cl.CommandQueue(device.context, properties=unordered),) * 2
    for _ in range(2):
        out, source = (to_device(queue, np.full(4, n, "f4")) for n, queue in enumerate(queues))
        out.add_event(gate := cl.UserEvent(device.context))
        try:
            USES[use](out, source)
            write = cl.enqueue_copy(source.queue, source.data, np.full(4, 7, "f4"), is_blocking=False)
            source.queue.flush()
            time.sleep(0.02)  # its chance to overtake
        finally:
            gate.set_status(cl.command_execution_status.COMPLETE)
        write.wait()
        assert ka.to_numpy(out).tolist() == [1] * 4
