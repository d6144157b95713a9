"""Kernels that name SciPy's functions are cached on disk, and others never import SciPy."""

import pytest

from tests.runtime.support import run_script

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("array_api", [{}, {"SCIPY_ARRAY_API": "1"}])
def test_the_disk_cache_follows_which_function_a_name_means(tmp_path, array_api):
    pytest.importorskip("scipy")
    script = tmp_path / "main.py"
    source = """
        import os, sys
        import numpy as np
        import scipy.special
        import numba_ka as ka

        chosen = getattr(scipy.special, os.environ["CHOSEN"])

        @ka.kernel
        def apply(x):
            x[0] = chosen(x[0]) + scipy.special.expit(0 * x[0])

        x = np.array([5.0])
        apply(x, ndrange=1)
        print(round(x[0], 3), "numba" in sys.modules)
    """
    assert run_script(script, source, CHOSEN="gamma", **array_api).split() == ["24.5", "True"]
    assert run_script(script, CHOSEN="gamma", **array_api).split() == ["24.5", "False"]
    assert run_script(script, CHOSEN="erf", **array_api).split() == ["1.5", "True"]


def test_compiling_does_not_import_scipy_special(tmp_path):
    source = """
        import sys
        import numpy as np
        import numba_ka as ka

        @ka.kernel
        def apply(x):
            x[0] = np.exp(x[0])

        apply(np.ones(1), ndrange=1)
        print("scipy.special" in sys.modules)
    """
    assert run_script(tmp_path / "main.py", source).split() == ["False"]
