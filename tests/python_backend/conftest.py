import pytest

import numba_ka as ka


@pytest.fixture(autouse=True)
def on_python():
    with ka.use("python"):
        yield
