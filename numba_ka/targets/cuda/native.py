"""Hands an order (see `launcher`) to the driver. Native code; see `numba_ka.native.words`."""

from numba_ka.native.words import Word, c, load_int, stack

DRIVER_FUNCTIONS = {
    "cuCtxGetCurrent": "iw",
    "cuCtxPushCurrent_v2": "iw",
    "cuCtxPopCurrent_v2": "iw",
    "cuLaunchKernel": "iwiiiiiiiwww",
    "cuStreamIsCapturing": "iww",
    "cuEventRecord": "iww",
}

HEADER_WORDS = 10
FUNCTION, CONTEXT, GRID_X, GRID_Y, GRID_Z, BLOCK_X, BLOCK_Y, BLOCK_Z, SHARED, COUNT = range(HEADER_WORDS)
CAPTURED = -1


def fire(order: Word, stream: Word) -> Word:
    """Gives the driver's status."""
    return fire_and_record(order, stream, 0)


def fire_and_record(order: Word, stream: Word, event: Word) -> Word:
    """Also records `event` afterwards. If the stream is being captured, it does not, and gives CAPTURED."""
    pointers = stack(order[COUNT])
    for index in range(order[COUNT]):
        pointers[index] = order + 8 * (HEADER_WORDS + index)
    found = stack(1)
    found[0] = 0
    c.cuCtxGetCurrent(found)
    is_foreign = found[0] != order[CONTEXT]
    if is_foreign:
        c.cuCtxPushCurrent_v2(order[CONTEXT])
    status = c.cuLaunchKernel(
        order[FUNCTION],
        order[GRID_X],
        order[GRID_Y],
        order[GRID_Z],
        order[BLOCK_X],
        order[BLOCK_Y],
        order[BLOCK_Z],
        order[SHARED],
        stream,
        pointers,
        0,
    )
    if event and not status:
        found[0] = 0
        c.cuStreamIsCapturing(stream, found)
        status = CAPTURED if load_int(found) else c.cuEventRecord(event, stream)
    if is_foreign:
        c.cuCtxPopCurrent_v2(found)
    return status
