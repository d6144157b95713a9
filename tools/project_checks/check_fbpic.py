"""Two steps of fbpic's field solver on the GPU, against the CPU.

It launches its kernels as PTX through CuPy, and hands raw addresses to cuFFT, cuBLAS and Thrust. The first of
these is refused.
"""

import numpy as np
from fbpic.main import Simulation
from scipy.constants import c


def field_after_two_steps(use_cuda):
    length, radius, cells = 2e-5, 1e-5, 32
    vacuum = Simulation(cells, length, 8, radius, 1, length / cells / c, use_cuda=use_cuda, verbose_level=0)
    vacuum.fld.interp[0].Ez[:] = np.sin(2 * np.pi * np.arange(cells) / cells)[:, None]
    vacuum.step(2, show_progress=False)
    return vacuum.fld.interp[0].Ez


def test_fields():
    np.testing.assert_allclose(field_after_two_steps(True), field_after_two_steps(False), atol=1e-10)
