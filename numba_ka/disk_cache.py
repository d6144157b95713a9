"""Compiled code on disk. Whatever goes wrong here costs only a recompile."""

from __future__ import annotations

import hashlib
import os
import pickle
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np

from numba_ka._version import __version__
from numba_ka.numba_bridge import library

DEFAULT_MEGABYTES = 256

_SUFFIX = ".kernel"
_PARTIAL_SUFFIX = ".partial"
_ABANDONED_SECONDS = 3600
_CHECKSUM_BYTES = 32
_NUMBA_SETTINGS = ("NUMBA_BOUNDSCHECK", "NUMBA_OPT", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")


@cache
def _toolchain() -> str:
    """The versions of all that turns Python into code, found without importing Numba."""
    digest = hashlib.sha256(f"{sys.version} {np.__version__} {__version__}".encode())
    for file in _modules(resources.files("numba_ka")):
        digest.update(file.read_bytes())
    for package in ("numba", "llvmlite"):
        digest.update(library.version_file(package))
    return digest.hexdigest()


def _modules(package: Traversable) -> Iterator[Traversable]:
    """An install may be a zip, and may have only bytecode."""
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry)


def folder() -> Path:
    """$KA_CACHE_DIR or the platform's cache folder; within it, each user has a folder of their own."""
    if chosen := os.environ.get("KA_CACHE_DIR"):
        root = Path(chosen).expanduser()
    elif sys.platform == "win32":
        root = Path(os.environ.get("LOCALAPPDATA") or Path.home()) / "numba-ka"
    elif sys.platform == "darwin":
        root = Path.home() / "Library" / "Caches" / "numba-ka"
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "numba-ka"
    return root / (f"user-{os.geteuid()}" if hasattr(os, "geteuid") else "user")


def _is_private(status: os.stat_result) -> bool:
    """An entry is code that this process will run, so nobody else may have been able to write it."""
    if not hasattr(os, "geteuid"):
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _entry(key: str) -> Path:
    settings = [os.environ.get(name) for name in _NUMBA_SETTINGS]
    return folder() / (hashlib.sha256(f"{_toolchain()} {settings} {key}".encode()).hexdigest() + _SUFFIX)


def _checksum(entry: Path, payload: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + payload).digest()


def load(key: str) -> Any:
    """What was stored under `key`, or None."""
    try:
        entry = _entry(key)
        with entry.open("rb") as file:
            if not (_is_private(entry.parent.stat()) and _is_private(os.fstat(file.fileno()))):
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
        if checksum != _checksum(entry, payload):
            return None
        with suppress(OSError):
            os.utime(entry)  # the least recently used go first
        return pickle.loads(payload)
    except Exception:  # unpickling can raise anything
        return None


def store(key: str, value: Any, *, trim: bool = True) -> None:
    """Readers see all of an entry or none of it."""
    with suppress(Exception):  # so can pickling
        payload = pickle.dumps(value)
        entry = _entry(key)
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(entry.parent.stat()):
            return
        partial = entry.with_name(os.urandom(16).hex() + _PARTIAL_SUFFIX)
        try:
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(_checksum(entry, payload) + payload)
            partial.replace(entry)
        finally:
            partial.unlink(missing_ok=True)
        if trim:
            _trim(entry.parent)


def _byte_limit() -> float:
    try:
        return float(os.environ["KA_CACHE_MEGABYTES"]) * 2**20
    except (KeyError, ValueError):
        return DEFAULT_MEGABYTES * 2**20


def _trim(directory: Path) -> None:
    entries = []
    for file in directory.iterdir():
        with suppress(OSError):  # another process may be trimming too
            status = file.stat()
            if file.suffix == _SUFFIX:
                entries.append((status.st_mtime, status.st_size, file))
            elif file.suffix == _PARTIAL_SUFFIX and status.st_mtime < time.time() - _ABANDONED_SECONDS:
                file.unlink()
    room = _byte_limit()
    for _, size, file in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            file.unlink(missing_ok=True)
