"""Runs the items of a launch, each a Python generator that yields at barriers and collectives."""

import collections
import itertools

import numpy as np

from .collectives import exchange
from .memory import Storage, View
from .numbers import IllegalProgram, require
from .translate import translate

MOST_ITERATIONS = 60_000


def row_major(place, shape):
    index = 0
    for coordinate, size in zip(place, shape, strict=True):
        index = index * size + coordinate
    return index


class Item:
    def __init__(self, launch, place):
        geometry = launch.geometry
        group, local = zip(*map(divmod, place, geometry.groupsize), strict=True)
        self.launch = launch
        self.indices = {
            "Global": tuple(
                axis.start + offset for axis, offset in zip(geometry.ndrange, place, strict=True)
            ),
            "Local": local,
            "Group": group,
        }
        self.index = {
            "Global": row_major(place, geometry.extents),
            "Local": row_major(local, geometry.groupsize),
            "Group": row_major(group, geometry.num_groups),
        }
        self.local, self.group = self.index["Local"], self.index["Group"]
        self.subgroup, self.lane = divmod(self.local, launch.subgroup_size)

    def access(self, cell, kind):
        """Two parties may share a cell only if both read it, or both apply the same atomic operation."""
        launch = self.launch
        for log, who in (
            (launch.accesses, self.group),
            (launch.group_accesses, self.subgroup),
            (launch.subgroup_accesses[self.subgroup], self.lane),
        ):
            parties = log.setdefault(cell, {})
            for other_kind, other in parties.items():
                if other != who and (other_kind != kind or kind == "write"):
                    raise IllegalProgram(f"race: {other_kind} and {kind}")
            parties[kind] = who if parties.get(kind, who) == who else "several"

    def allocate(self, site, private, shape, dtype):
        key = (site, self.group, self.local if private else None)
        if key not in self.launch.allocations:
            self.launch.allocations[key] = View(np.zeros(shape, dtype), Storage(dtype, False, private))
        return self.launch.allocations[key]

    def iterate(self):
        self.launch.executed["iteration"] += 1
        require(self.launch.executed["iteration"] < MOST_ITERATIONS, "endless loop")


class Launch:
    """Runs a program. `results` has the final buffers, and `executed` counts what ran, by kind."""

    def __init__(self, program, subgroup_size=32):
        self.geometry, self.subgroup_size = program.geometry, subgroup_size
        self.executed = collections.Counter()
        self.accesses, self.allocations = {}, {}
        self.results, arguments = program.instantiate()
        kernel = translate(program.source, arguments, len(self.geometry.ndrange))
        storages = [(buffer, Storage(buffer.dtype)) for buffer in self.results.values()]
        for place, value in enumerate(arguments):
            if isinstance(value, np.ndarray):
                (storage,) = (storage for buffer, storage in storages if np.may_share_memory(buffer, value))
                arguments[place] = View(value, storage)
            elif isinstance(value, np.generic):
                arguments[place] = value.item()
        groups = collections.defaultdict(list)
        for place in itertools.product(*map(range, self.geometry.extents)):
            item = Item(self, place)
            groups[item.group].append(item)
        with np.errstate(all="ignore"):
            for items in groups.values():
                self.run_group({item: kernel(item, *arguments) for item in items})

    def order_group_memory(self):
        self.group_accesses, self.subgroup_accesses = {}, collections.defaultdict(dict)

    def run_group(self, running):
        self.order_group_memory()
        waiting, replies = {}, dict.fromkeys(running)
        while True:
            for item, reply in replies.items():
                try:
                    waiting[item] = running[item].send(reply)
                except StopIteration:
                    waiting.pop(item, None)
                except UnboundLocalError as error:
                    raise IllegalProgram(str(error)) from None
            if not waiting:
                return
            first = next((item for item, (site, *_) in waiting.items() if site.scope == "subgroup"), None)
            party = [item for item in waiting if first is None or item.subgroup == first.subgroup]
            site = waiting[party[0]][0]
            require(all(waiting[item][0] is site for item in party), "different barriers")
            self.executed[f"{site.scope}.{site.name}"] += len(party)
            if site.name == "synchronize" and first:
                self.subgroup_accesses[first.subgroup] = {}
            elif site.name == "synchronize":
                self.order_group_memory()
            offered = {item.lane if first else item.local: waiting[item][1:] for item in party}
            replies = dict(zip(party, exchange(site, offered), strict=True))
