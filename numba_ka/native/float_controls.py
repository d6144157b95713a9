"""Sets this thread's floating-point mode. Native code; see `words`."""

from numba_ka.native.words import Word, float_mode, set_float_mode


def swap_float_mode(mode: Word) -> Word:
    """Gives the old mode. Kernels run in mode 0, which rounds to nearest and keeps subnormal numbers."""
    old = float_mode()
    if old != mode:
        set_float_mode(mode)
    return old
