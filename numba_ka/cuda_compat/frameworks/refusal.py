"""What a stand-in does not serve can be imported and named, and says so when it is used."""

from __future__ import annotations

from functools import cache
from typing import Any, NoReturn


def not_served(name: str) -> NotImplementedError:
    return NotImplementedError(
        f"numba-ka does not serve {name}: it stands in only for array and device calls. "
        "Run this part on a GPU, without --serve, where debug can still check the numba.cuda kernels."
    )


class _Refused(type):
    def __call__(cls, *args: Any, **keywords: Any) -> NoReturn:
        raise not_served(cls.__name__)

    def __bool__(cls) -> bool:
        """As `cupy.cuda.nccl.available`, a name may ask whether something is there."""
        return False

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return refused(f"{cls.__name__}.{name}")


@cache
def refused(name: str) -> type:
    """A class, since libraries import names to test for instances of them, or to catch them."""
    if name.endswith(("Error", "Exception", "Warning")):
        return type(name, (Warning if name.endswith("Warning") else Exception,), {})
    return _Refused(name, (), {})


class Partial:
    """An object of which only the given members are served."""

    def __init__(self, title: str, /, **members: Any) -> None:
        vars(self).update(members, _title=title)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name if name.startswith("_") else str(not_served(f"{self._title}.{name}")))
