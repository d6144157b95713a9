"""Cheap tests that a read would still give what it gave, which every launch makes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from keyword import iskeyword
from types import CodeType, FunctionType
from typing import Any

from numba_ka.dependencies.descriptions import MISSING, Fingerprint, is_array, parts_of, settings
from numba_ka.numba_bridge.decorated import intrinsic_function

# Python expressions with gaps, and the objects that fill them. A false alarm costs only a replay.
Watches = dict[Hashable, tuple[str, tuple[object, ...]]]


def watch(test: str, *objects: object) -> Watches:
    return {(test, *map(id, objects)): (test, objects)}


def _quoted(name: str) -> str:
    return repr(str.__str__(name)).replace("{", "{{").replace("}", "}}")


def watch_entry(namespace: Any, name: str) -> Watches:
    if name in namespace:
        return watch(f"{{}}[{_quoted(name)}] is {{}}", namespace, namespace[name])
    return watch(f"{_quoted(name)} not in {{}}", namespace)


def watch_attribute(owner: object, name: str, value: object) -> Watches:
    if value is MISSING:
        return watch(f"not hasattr({{}}, {_quoted(name)})", owner)
    is_word = name.isidentifier() and name.isascii() and not iskeyword(name)
    place = f"{{}}.{str.__str__(name)}" if is_word else f"getattr({{}}, {_quoted(name)})"
    if getattr(owner, "__dict__", {}).get(name, MISSING) is value:
        return watch(f"{place} is {{}}", owner, value)
    return watch_result(place, value, owner)


def watch_result(expression: str, value: object, *objects: object) -> Watches:
    """For an expression that may make its value anew each time, as a property does."""
    return watch(f"((new := {expression}) is {{}} or alike(new, {{}}))", *objects, value, value)


def watch_items(container: dict[Any, Any] | list[Any]) -> Watches:
    watches = watch(f"len({{}}) == {len(container)}", container)
    for key, value in tuple(container.items() if isinstance(container, dict) else enumerate(container)):
        watches |= watch("{}[{}] is {}", container, key, value)
    return watches


def alike(new: Any, old: Any) -> bool:
    """Whether `new` can stand for `old`, so that the watches on the inside of `old` speak for both."""
    if new is old:
        return True
    if type(new) is not type(old):
        return False
    if type(new) in (int, float, str):
        return new == old if new else repr(new) == repr(old)
    if isinstance(new, tuple):
        return len(new) == len(old) and all(map(alike, new, old))
    if isinstance(new, FunctionType):
        same_source = new.__code__ is old.__code__ and new.__globals__ is old.__globals__
        return same_source and alike(_captured(new), _captured(old))
    if (parts := parts_of(new)) is not None:
        return alike(parts, parts_of(old))
    if callable(new) and intrinsic_function(new):
        return alike(intrinsic_function(new), intrinsic_function(old))
    if callable(new) and hasattr(new, "py_func"):
        return settings(new) == settings(old) and alike(new.py_func, old.py_func)
    if isinstance(new, Exception):
        return True
    if is_array(new):
        return (new.dtype, new.shape, new.tobytes()) == (old.dtype, old.shape, old.tobytes())
    fingerprint = Fingerprint(new)
    return not fingerprint.has_objects and fingerprint == Fingerprint(old)


def _captured(function: FunctionType) -> tuple[Any, ...]:
    cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
    return cells, function.__defaults__, tuple((function.__kwdefaults__ or {}).items())


def freshness_check(watches: Watches) -> Callable[[], bool]:
    """A function that says whether all of `watches` hold. It is generated, for speed."""
    namespace: dict[str, Any] = {"alike": alike}
    tests = [test.format(*_name(objects, namespace)) for test, objects in watches.values()]
    exec(_compile_check(" and ".join(tests) or "True"), namespace)
    return namespace.pop("fresh")


def _name(objects: Iterable[object], namespace: dict[str, Any]) -> Iterable[str]:
    for value in objects:
        name = f"v{len(namespace)}"
        namespace[name] = value
        yield name


@lru_cache(maxsize=256)
def _compile_check(condition: str) -> CodeType:
    source = f"def fresh():\n try:\n  return {condition}\n except Exception:\n  return False"
    return compile(source, "<numba_ka freshness check>", "exec")
