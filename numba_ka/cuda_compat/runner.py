"""Runs a script with `numba.cuda` served from numba-ka."""

from __future__ import annotations

import os
import runpy
import sys
from collections.abc import Sequence

from numba_ka.cuda_compat.switch import serving
from numba_ka.interface import registry


def run_script(path: str | os.PathLike[str], argv: Sequence[str] = (), backend: str | None = None) -> None:
    """Do as `python path *argv` would. The script's exceptions, `SystemExit` among them, pass through."""
    script = os.fspath(path)
    os.stat(script)  # a missing file is reported before Numba is loaded
    before = sys.argv, sys.path[:]
    sys.argv = [script, *argv]
    try:
        with serving(registry.backend(backend).name):
            sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
            runpy.run_path(script, run_name="__main__")
    finally:
        sys.argv, sys.path[:] = before
