"""The error for items that wait at different barriers, in the same words on every back end."""

from __future__ import annotations

from numba_ka.errors import BarrierError, format_location
from numba_ka.source import Location


def divergence_error(
    kernel: str, group: int, items: tuple[int, int], barriers: tuple[Location, Location]
) -> BarrierError:
    """`group` and `items` are linear indices."""
    return BarrierError(
        f"items of group {group} wait at different barriers; all that still run must reach the same one, so "
        f"move the barrier out of the branch or loop that separates them.\n"
        f"Item {items[0]} of the group waits at\n{format_location(barriers[0])}\n"
        f"and item {items[1]} at",
        kernel=kernel,
        location=barriers[1],
        group=group,
        items=items,
        barriers=barriers,
    )
