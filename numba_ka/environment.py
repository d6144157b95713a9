"""Reads environment variables at every launch. `os.environ.get` would cost more than all the rest."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

# Takes a `key`, and gives None or the value as the platform keeps it: bytes or a string.
lookup: Callable[[Any], Any] = getattr(os.environ, "_data", os.environ).get
key: Callable[[str], Any] = getattr(os.environ, "encodekey", str)
