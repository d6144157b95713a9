"""Attention with an online softmax, which never stores the whole matrix of scores.

A group owns a tile of one head's queries, an item for each, and walks over the keys a tile at a time.
The group computes the two products, and between them each item turns its own scores into weights.
"""

import math

import numpy as np

import numba_ka as ka

TILES = {"cpu": (128, 192), "cuda": (128, 64)}  # queries and keys


@ka.function
def row_for_each_item(columns, dtype, padding):
    """Neighbouring items' elements lie side by side."""
    return ka.shared((columns, ka.groupsize()[1] + padding), dtype).T


@ka.kernel(full_groups=True)
def attend(q: ka.Const, k: ka.Const, v: ka.Const, out, keys: ka.Static, width: ka.Static):
    (head, query), me = ka.indices(), ka.index(ka.Local)
    queries = q[head, ka.indices(ka.Group)[1] * ka.groupsize()[1] :][: ka.groupsize()[1]]
    # The padding spreads a product's stores over the banks of a GPU's shared memory.
    product = row_for_each_item(max(keys, width), np.float32, 8)[: len(queries)]
    weights = row_for_each_item(keys, v.dtype, 0)[: len(queries)]
    scores, output = ka.private(keys, np.float32), np.zeros(width, np.float32)
    scale, peak = np.float32(math.log2(math.e) / math.sqrt(q.shape[2])), np.float32(-math.inf)
    total = shrink = 0.0

    for first in range(0, k.shape[1], keys):
        count, before = min(keys, k.shape[1] - first), peak
        ka.group.matmul(queries, k[head, first : first + count].T, product[:, :count])
        if me < len(queries):
            product[me, count:keys] = -math.inf  # so that the loops are constant, and `scores` is registers
            for key in range(keys):
                scores[key] = product[me, key]
                peak = max(peak, scores[key])
            shrink = math.exp2((before - peak) * scale)  # of all that was summed under the old maximum
            total *= shrink
            for key in range(keys):
                weights[me, key] = weight = math.exp2((scores[key] - peak) * scale)
                total += weight
        ka.group.matmul(weights[:, :count], v[head, first : first + count], product[:, :width])
        if me < len(queries):
            for column in range(width):
                output[column] = output[column] * shrink + product[me, column]

    if me < len(queries):
        for column in range(width):
            out[head, query, column] = output[column] * (1 / total)


def attention(q, k, v, out=None, backend=None):
    """softmax(q kᵀ / √features) v, for float32 or 16-bit arrays of shape (heads, length, features)."""
    out = np.empty((*q.shape[:2], v.shape[2]), q.dtype) if out is None else out
    queries, keys = TILES.get(ka.backend(backend).name.partition(":")[0], (32, 32))
    attend(q, k, v, out, keys, v.shape[2], ndrange=q.shape[:2], groupsize=(1, queries), backend=backend)
    return out


def attention_in_numpy(q, k, v):
    scores = q.astype(np.float64) @ k.transpose(0, 2, 1) / math.sqrt(q.shape[2])
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True) @ v


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal(shape, np.float32) for shape in [(2, 50, 40), (2, 75, 40), (2, 75, 24)])
    error = abs(attention(q, k, v) - attention_in_numpy(q, k, v)).max()
    print(f"largest difference from NumPy on {ka.backend().name}: {error:.1e}")
    assert error < 1e-5
