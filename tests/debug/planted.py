"""Kernels with one fault each, written as a patch that mends it.

A line that starts with `-` is only in the faulty kernel, and one with `+` only in its mended twin.
`# here` marks each line that the report must show. Unless a case says otherwise, 128 items run in two groups.
"""

import textwrap
from dataclasses import dataclass, field

import numpy as np

import numba_ka as ka
from tests.conformance.support import define

ITEMS = 128
PAIR = np.dtype([("key", "u1"), ("value", "f8"), ("tags", "i2", 3)])

_HELPERS = """\
@ka.function
def put(array, index, value):
    array[index] = value

@ka.function
def get(array, index):
    return array[index]

def planted(x, y, n):
    i, l, g = ka.index(), ka.index(ka.Local), ka.index(ka.Group)
"""


def separate():
    return np.arange(ITEMS, dtype=np.float32), np.zeros(ITEMS, np.float32), np.zeros(ITEMS, np.int32)


@dataclass
class Planted:
    error: type
    patch: str
    fields: dict = field(default_factory=dict)
    arguments: object = separate
    ndrange: object = ITEMS
    options: dict = field(default_factory=dict)

    def lines(self, mended):
        lines = textwrap.dedent(self.patch).strip("\n").splitlines()
        margin = 2 if any(line[0] in "+-" for line in lines) else 0
        body = [f"    {line[margin:]}" for line in lines if line[0] != ("-" if mended else "+")]
        return _HELPERS.splitlines() + body

    def launch(self, mended=False):
        function = define("\n".join(self.lines(mended)) + "\n", PAIR=PAIR)["planted"]
        kernel = ka.kernel(**{"groupsize": 64, **self.options})(function)
        kernel(*self.arguments(), ndrange=self.ndrange, backend="debug")

    @property
    def marked_lines(self):
        return {number for number, line in enumerate(self.lines(False), 1) if line.endswith("# here")}


def matrices():
    return np.ones((8, 16), np.float32), np.zeros((8, 16), np.float32), np.zeros(1, np.int32)


def shifted_views():
    memory = np.zeros(ITEMS + 1, np.float32)
    return memory[1:], memory[:-1], np.zeros(ITEMS, np.float32)


def bytes_of_doubles():
    doubles = np.zeros(ITEMS)
    return doubles.view(np.uint8), doubles, 0


def columns():
    matrix = np.zeros((ITEMS, 1000), np.float32)
    return matrix[::-1, 7], matrix[:, 7:9], 0


def records():
    pairs = np.zeros(ITEMS, PAIR)
    return pairs, pairs["value"], 0


def complexes():
    return np.zeros(ITEMS, np.complex64), np.zeros(ITEMS, np.float32), 0


def broadcast():
    return np.lib.stride_tricks.as_strided(np.zeros(1), (ITEMS,), (0,)), np.zeros(ITEMS), 0


BOUNDS = {
    "one past the end": Planted(
        ka.BoundsError,
        """
        - y[i] = x[i + 1]  # here
        + y[i] = x[min(i + 1, x.size - 1)]
        """,
        {"array": "x", "index": 128, "shape": (128,), "item": (127,), "group": (1,), "local": (63,)},
    ),
    "before the start": Planted(
        ka.BoundsError,
        """
        - y[i - 129] = 1  # here
        + y[i - 128] = 1
        """,
        {"array": "y", "index": -129},
    ),
    "an inner axis, though within the array": Planted(
        ka.BoundsError,
        """
          r, c = ka.indices()
        - y[r, c] = x[0, c + 1]  # here
        + y[r, c] = x[0, c - 1]
        """,
        {"axis": 1, "shape": (8, 16)},
        matrices,
        (8, 16),
    ),
    "a view, though within its base": Planted(
        ka.BoundsError,
        """
          window = x[g * 32 : g * 32 + 32]
        - y[i] = window[l]  # here
        + y[i] = window[l // 2]
        """,
        {"array": "window", "shape": (32,)},
    ),
    "a shared array": Planted(
        ka.BoundsError,
        """
        - tile = ka.shared(63, np.float32)
        + tile = ka.shared(64, np.float32)
          tile[l] = 1  # here
        """,
        {"array": "tile", "index": 63},
    ),
    "a private array": Planted(
        ka.BoundsError,
        """
          own = ka.private((2, 3), np.int32)
        - own[l % 3, 0] = 1  # here
        + own[l % 2, 0] = 1
        """,
        {"array": "own", "axis": 0},
    ),
    "an atomic's index": Planted(
        ka.BoundsError,
        """
        - ka.atomic.add(n, 2 * i, 1)  # here
        + ka.atomic.add(n, i // 2, 1)
        """,
    ),
    "no guard under full_groups, in a helper": Planted(
        ka.BoundsError,
        """
        - if i <= y.size:
        + if i < y.size:
              put(y, i, 1)  # here
        """,
        ndrange=130,
        options={"full_groups": True},
    ),
}

RACES = {
    "read after write in shared memory": Planted(
        ka.RaceError,
        """
          tile = ka.shared(64, np.float32)
          tile[l] = x[i]  # here
        + ka.synchronize()
          y[i] = tile[max(l - 1, 0)]  # here
        """,
        {"array": "tile", "shape": (64,), "space": "shared"},
    ),
    "a reader that runs before the first write": Planted(
        ka.RaceError,
        """
          tile = ka.shared(64, np.float32)
          if l == 63:
              tile[5] = 1  # here
        + ka.synchronize()
          if l == 0:
              y[i] = tile[5]  # here
        """,
        {"index": (5,)},
    ),
    "write after read, round a loop": Planted(
        ka.RaceError,
        """
          tile = ka.shared(64, np.float32)
          for k in range(3):
              tile[l] = k  # here
              ka.synchronize()
              y[i] += tile[63 - l]  # here
        +     ka.synchronize()
        """,
    ),
    "all items write one element": Planted(
        ka.RaceError,
        """
          flag = ka.shared(1, np.int32)
        - if l >= 0:
        + if l == 0:
              flag[0] = l  # here
        """,
    ),
    "the last of many readers writes": Planted(
        ka.RaceError,
        """
          first = y[64 * g]  # here
        + ka.synchronize()
          if l == 63:
              y[64 * g] = first + 1  # here
        """,
    ),
    "a read whose result is unused": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
        + ka.synchronize()
          unused = y[i ^ 1]  # here
        """,
    ),
    "a sum without an atomic": Planted(
        ka.RaceError,
        """
        - y[0] += x[i]  # here
        + ka.atomic.add(y, 0, x[i])
        """,
        {"array": "y", "index": (0,), "space": "global"},
    ),
    "a barrier does not order groups": Planted(
        ka.RaceError,
        """
          y[i] = x[i]  # here
          ka.synchronize()
        - x[i] = y[i ^ 64]  # here
        + x[i] = y[i ^ 32]
        """,
    ),
    "a stencil in place": Planted(
        ka.RaceError,
        """
          r, c = ka.indices()
        - x[r, c] = x[r - 1, c] + 1  # here
        + y[r, c] = x[r - 1, c] + 1
        """,
        {"shape": (8, 16)},
        matrices,
        (range(1, 8), 16),
    ),
    "clearing while others count": Planted(
        ka.RaceError,
        """
          bins = ka.shared(64, np.int32)
          bins[l] = 0  # here
        + ka.synchronize()
          ka.atomic.add(bins, 63 - l, 1)  # here
        """,
    ),
    "a plain read of a counter": Planted(
        ka.RaceError,
        """
          ka.atomic.add(n, 0, 1)  # here
          if i == 127:
        -     y[0] = n[0]  # here
        +     y[0] = ka.atomic.load(n, 0)
        """,
    ),
    "a plain write against an atomic load": Planted(
        ka.RaceError,
        """
          y[i] = ka.atomic.load(n, 0)  # here
          if i == 127:
        -     n[0] = 1  # here
        +     ka.atomic.store(n, 0, 1)
        """,
    ),
    "in helpers": Planted(
        ka.RaceError,
        """
          put(y, i, 1)  # here
        + ka.group.sum(1)
          x[i] = get(y, i ^ 1)  # here
        """,
        {"array": "y"},
    ),
    "through a pointer chosen at run time": Planted(
        ka.RaceError,
        """
          a, b = ka.shared(64, np.float32), ka.shared(64, np.float32)
          a[l] = x[i]
          ka.synchronize()
          for _ in range(n.size // 32):
              b[l] = a[63 - l]  # here
              a, b = b, a
        +     ka.synchronize()
        """,
    ),
    "assigning to slices": Planted(
        ka.RaceError,
        """
          if l == 0:
        -     y[i : i + 65] = 0  # here
        +     y[i : i + 64] = 0
        """,
        {"index": (64,)},
    ),
    "overlapping arguments": Planted(
        ka.RaceError,
        """
        - y[i] = x[i]  # here
        + n[i] = x[i] + y[i]
        """,
        arguments=shifted_views,
    ),
    "one byte of another item's double": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
        - x[8 * i - 1] = 0  # here
        + x[8 * i + 7] = 0
        """,
        arguments=bytes_of_doubles,
    ),
    "a reversed column of another argument": Planted(
        ka.RaceError,
        """
          x[i] = 1  # here
        - y[i, 0] = 2  # here
        + y[i, 1] = 2
        """,
        arguments=columns,
    ),
    "a record's field": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
          x[127 - i]["tags"][1] = x[127 - i]["key"]
        - x[i]["key"] = x[127 - i]["value"] > 0  # here
        + x[i]["tags"][2] = x[i]["value"] > 0
        """,
        arguments=records,
    ),
    "half of a complex number": Planted(
        ka.RaceError,
        """
          x.real[i] = 1  # here
        - y[i] = x[i ^ 1].imag  # here
        + y[i] = x.imag[i ^ 1]
        """,
        arguments=complexes,
    ),
    "an array that overlaps itself": Planted(
        ka.RaceError,
        """
        - x[i] = 1  # here
        + y[i] = x[i]
        """,
        arguments=broadcast,
    ),
    "a shuffle orders no memory": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
        - ka.subgroup.shuffle(l, 0)
        + ka.subgroup.synchronize()
          x[i] = y[i ^ 1]  # here
        """,
    ),
    "a subgroup's barrier orders no other subgroup": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
          ka.subgroup.synchronize()
        - x[i] = y[i ^ 32]  # here
        + x[i] = y[i ^ 16]
        """,
    ),
}

PUBLISHING = {
    "no fence": Planted(
        ka.RaceError,
        """
          if l == 0:
              y[g] = 1  # here
        +     ka.fence()
              if ka.atomic.add(n, 0, 1) == 1:
                  x[0] = y[0] + y[1]  # here
                  n[0] = 0
        """,
    ),
    "a write after the fence": Planted(
        ka.RaceError,
        """
          if l == 0:
              ka.fence()
              y[g] = 1  # here
        +     ka.fence()
              if ka.atomic.add(n, 0, 1) == 1:
                  ka.fence()
                  x[0] = y[0] + y[1]  # here
        """,
    ),
    "a fence covers only what came before it in the group": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
        + ka.synchronize()
          ticket = 0
          if l == 63:
              ka.fence()
              ticket = ka.atomic.add(n, 0, 1)
          if ka.group.max(ticket) == 1:
              x[l] = y[l] + y[l + 64]  # here
        """,
    ),
    "the highest group need not be the last": Planted(
        ka.RaceError,
        """
          y[i] = 1  # here
          ka.fence()
          ka.synchronize()
          if l == 0:
              ticket = n[1 + g] = ka.atomic.add(n, 0, 1)
        -     if g == 1:
        +     if ticket == 1:
                  x[0] = y[5] + y[69]  # here
        """,
    ),
    "one of several readers does not publish": Planted(
        ka.RaceError,
        """
          if l < 5:
              x[i] = y[0]  # here
        -     if l != 3:
        +     if l >= 0:
                  ka.fence()
              if ka.atomic.add(n, 0, 1) == 9:
                  y[0] = 1  # here
        """,
    ),
    "a flag that is never tested": Planted(
        ka.RaceError,
        """
          if i == 0:
              y[0] = 1  # here
              ka.fence()
              ka.atomic.store(n, 0, 1)
        - if i == 40:
        -     ka.atomic.load(n, 0)
        + if i == 40 and ka.atomic.load(n, 0):
              x[0] = y[0]  # here
        """,
        ndrange=64,
    ),
}

UNINITIALIZED = {
    "shared memory that is never cleared": Planted(
        ka.UninitializedError,
        """
          bins = ka.shared(64, np.int32)
        + bins[l] = 0
          ka.synchronize()
          ka.atomic.add(bins, l // 2, 1)  # here
        """,
        {"array": "bins", "space": "shared"},
    ),
    "the slots of absent items": Planted(
        ka.UninitializedError,
        """
          tile = ka.shared(64, np.float32)
          tile[l] = x[i]
          ka.synchronize()
        - if l < 63:
        + if l < 63 and i + 1 < ka.ndrange()[0]:
              y[i] = tile[l + 1]  # here
        """,
        {"index": (36,), "item": (99,), "group": (1,)},
        ndrange=100,
    ),
    "what only an earlier group wrote": Planted(
        ka.UninitializedError,
        """
          scale = ka.shared((1, 2), np.float32)
        - if i == 0:
        + if l == 0:
              scale[0, 1] = 2
          ka.synchronize()
          y[i] = scale[0, 1]  # here
        """,
        {"index": (0, 1), "group": (1,)},
    ),
    "a private accumulator": Planted(
        ka.UninitializedError,
        """
          sums = ka.private(4, np.float32)
        - if i != 70:
        + if i >= 0:
              sums[:] = 0
          ka.synchronize()
          sums[l % 4] += x[i]  # here
        """,
        {"array": "sums", "index": (2,), "item": (70,), "space": "private"},
    ),
    "one field of a record": Planted(
        ka.UninitializedError,
        """
          pairs = ka.shared(64, PAIR)
          pairs[l]["key"] = 1
        + pairs[l]["value"] = 1
          y[i] = pairs[l]["key"]
          y[i] = pairs[l]["value"]  # here
        """,
    ),
    "an index from nothing": Planted(
        ka.UninitializedError,
        """
          places = ka.shared(64, np.int64)
        + places[l] = i
          while places[l] != i:  # here
              y[places[l]] = 0
        """,
    ),
    "a broadcast from an absent item": Planted(
        ka.UninitializedError,
        """
        - y[i] = ka.group.broadcast(x[i], 40)  # here
        + y[i] = ka.group.broadcast(x[i], 30)
        """,
        ndrange=100,
    ),
}

ABSENT_LANES = {
    "stored": Planted(
        ka.UninitializedError,
        """
          following = ka.subgroup.shuffle_down(x[i], 1)  # here
          total = x[i] + 2 * following
        + if ka.subgroup.lane() == 31:
        +     total = x[i]
          y[i] = total  # here
        """,
        {"item": (31,)},
    ),
    "passed on by later shuffles in a partial group": Planted(
        ka.UninitializedError,
        """
          total, distance = x[i], 16
          while distance:
              other = ka.subgroup.shuffle_down(total, distance)  # here
        -     total += other
        +     total += other if i + distance < ka.ndrange()[0] else 0
              distance //= 2
          if ka.subgroup.lane() == 0:
              ka.atomic.add(y, 0, total)  # here
        """,
        {"item": (96,)},
        ndrange=100,
    ),
    "tested after its item has returned": Planted(
        ka.UninitializedError,
        """
          if l == 5:
              return
          other = ka.subgroup.shuffle_xor(n[i], 1)  # here
          ka.synchronize()
        - if other > 0:  # here
        + if (l != 4) & (other > 0):
              print("never")
        """,
        {"local": (4,)},
    ),
}

OTHERS = {
    "barriers in two branches": Planted(
        ka.BarrierError,
        """
        - if l < 10:
        + if g < 1:
              ka.synchronize()  # here
              y[i] = 1
          else:
              ka.synchronize()  # here
        """,
    ),
    "a loop whose length differs": Planted(
        ka.BarrierError,
        """
        - for k in range(l % 2 + 1):
        + for k in range(g + 1):
              ka.synchronize()  # here
          y[i] = ka.group.sum(x[i])  # here
        """,
    ),
    "division by zero": Planted(
        ka.KernelError,
        """
        - n[i] = 7 % (i - 77)  # here
        + n[i] = 7 % (i - 777) + x[i] / 0 * 0 > 0
        """,
        {"fault": "division", "item": (77,), "group": (1,), "value": 7},
    ),
    "a shift by the width": Planted(
        ka.KernelError,
        """
        - n[i] = np.int32(1) << np.int32(l % 33)  # here
        + n[i] = np.int32(1) << np.int32(l % 32)
        """,
        {"fault": "shift", "value": 32},
    ),
    "a negative shift": Planted(
        ka.KernelError,
        """
        - n[i] = i >> (l - 1)  # here
        + n[i] = i >> l
        """,
        {"fault": "shift", "value": -1},
    ),
    "a cast that does not fit": Planted(
        ka.KernelError,
        """
        - n[i] = np.uint8(x[i] + 129)  # here
        + n[i] = np.uint8(x[i] + 128.9) + np.uint8(x[i] - 0.9) + np.int8(-1.9 - x[i])
        """,
        {"fault": "cast", "value": 256},
    ),
    "nan stored as an integer": Planted(
        ka.KernelError,
        """
        - n[i] = x[i] / x[i]  # here
        + n[i] = x[i] - 2.0**31
        """,
        {"fault": "cast", "item": (0,)},
    ),
}

CASES = BOUNDS | RACES | PUBLISHING | UNINITIALIZED | ABSENT_LANES | OTHERS
