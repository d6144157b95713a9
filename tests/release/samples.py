"""What `pickles.json` holds. With numba-ka 0.1.0 installed, `python -m tests.release.samples` writes it.

Each plain function is importable and its wrapper is not. So wrappers go by value, yet no pickle has bytecode.
"""

import base64
import json
import pickle
from pathlib import Path

import numpy as np

import numba_ka as ka

FILE = Path(__file__).with_name("pickles.json")


def doubled(x):
    return 2 * x


def local_indices(out):
    out[ka.index()] = ka.index(ka.Local)


def add(out, amount):
    out[0] += amount


@ka.kernel
def by_name(out):
    out[ka.index()] = 7


def races(out):
    out[0] = ka.index()


def reads_unwritten(out):
    out[ka.index()] = ka.shared(4, np.int64)[1]


def diverges(out):
    if ka.index() == 0:
        ka.synchronize()
        out[0] = 1
    else:
        ka.synchronize()


def overruns(out):
    out[ka.index() + 1] = 1


def allocates(out):
    out[0] = len([1, 2])


def hoards(out):
    out[ka.index()] = ka.shared(2**30, np.int64)[0]


def caught(action, *args, **keywords):
    try:
        action(*args, **keywords)
    except ka.KernelError as error:
        here = Path(__file__).parents[2]
        return pickle.loads(pickle.dumps(error, 0).replace(f"{here}/".encode(), b""))
    raise AssertionError("nothing was raised")


def samples():
    from numba_ka.cuda_compat.switch import jit

    faults = (races, reads_unwritten, diverges, overruns, allocates, hoards)
    launch = {"ndrange": 4, "groupsize": 4, "backend": "debug"}
    return {
        "kernel by name": by_name,
        "kernel": ka.kernel(local_indices, groupsize=3, fastmath=True, boundscheck=True),
        "helper": ka.function(doubled),
        "from_cuda": ka.from_cuda(add),
        "from_cuda with a signature": jit("void(float64[:], int32)")(add),
        "back ends": [ka.backend("cpu"), ka.backend("debug")],
        "errors": [
            *(caught(ka.kernel(fault), np.zeros(4, np.int64), **launch) for fault in faults),
            caught(ka.backend, "cpu:1"),
        ],
    }


if __name__ == "__main__":
    from tests.release import samples as importable

    found = {name: base64.b64encode(pickle.dumps(x)).decode() for name, x in importable.samples().items()}
    FILE.write_text(json.dumps(found, indent=2) + "\n")
