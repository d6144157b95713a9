"""The error for items that wait at different barriers, in the same words on every back end."""

from __future__ import annotations

from numba_ka.errors import BarrierError, format_location
from numba_ka.source import Location


def divergence_text(
    *positions: object, first_barrier: Location, nouns: tuple[str, str] = ("item", "group")
) -> str:
    """`positions` are the group's and then the two items'."""
    (item, group), (place, first, second) = nouns, positions
    return (
        f"{item}s of {group} {place} wait at different barriers; all that still run must reach the same one, "
        f"so move the barrier out of the branch or loop that separates them.\n"
        f"{item.title()} {first} of the {group} waits at\n{format_location(first_barrier)}\n"
        f"and {item} {second} at"
    )


def divergence_error(
    kernel: str, group: int, items: tuple[int, int], barriers: tuple[Location, Location]
) -> BarrierError:
    """`group` and `items` are linear indices."""
    return BarrierError(
        divergence_text(group, *items, first_barrier=barriers[0]),
        kernel=kernel,
        location=barriers[1],
        group=group,
        items=items,
        barriers=barriers,
    )
