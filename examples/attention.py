"""Tiled attention with an online softmax, which never stores the matrix of scores.

A group owns TILE queries of one head and walks over the keys a tile at a time. The running maximum, total and
output live across barriers in nested loops. No size needs to be a multiple of TILE.
"""

import math

import numpy as np

import numba_ka as ka

TILE = 16


@ka.function
def load_tile(tile, matrix, top, left):
    """The group copies a tile of a matrix, with zeros beyond its edges."""
    _, y, x = ka.indices(ka.Local)
    inside = top + y < matrix.shape[0] and left + x < matrix.shape[1]
    tile[y, x] = matrix[top + y, left + x] if inside else 0.0


@ka.kernel(groupsize=(TILE, TILE), full_groups=True)
def attend(q: ka.Const, k: ka.Const, v: ka.Const, out, value_tiles: ka.Static):
    head, query, _ = ka.indices()
    _, y, x = ka.indices(ka.Local)
    keys, features = k.shape[1:]
    left = ka.shared((TILE, TILE), q.dtype)
    right = ka.shared((TILE, TILE), q.dtype)
    scores = ka.shared((TILE, TILE), q.dtype)
    output = ka.private(value_tiles, q.dtype)  # columns x, x + TILE, ... of this query's row
    output[:] = 0
    peak, total = -math.inf, 0.0

    for first_key in range(0, keys, TILE):
        score = 0.0
        for first_feature in range(0, features, TILE):
            load_tile(left, q[head], query - y, first_feature)
            load_tile(right, k[head], first_key, first_feature)
            ka.synchronize()
            for f in range(TILE):
                score += left[y, f] * right[x, f]
            ka.synchronize()
        score = score / math.sqrt(features) if first_key + x < keys else -math.inf
        scores[y, x] = score
        ka.synchronize()

        # When the maximum grows, all that was summed so far shrinks by the same factor.
        new_peak = max(peak, scores[y].max())
        shrink = math.exp(peak - new_peak)
        peak = new_peak
        left[y, x] = math.exp(score - peak)
        ka.synchronize()
        total = total * shrink + left[y].sum()

        for part in range(value_tiles):
            load_tile(right, v[head], first_key, part * TILE)
            ka.synchronize()
            output[part] = output[part] * shrink + np.dot(left[y], right[:, x])
            ka.synchronize()

    for part in range(value_tiles):
        if query < out.shape[1] and part * TILE + x < out.shape[2]:
            out[head, query, part * TILE + x] = output[part] / total


def attention(q, k, v):
    """softmax(q kᵀ / √features) v, for arrays of shape (heads, length, features)."""
    heads, queries, _ = q.shape
    out = np.empty((heads, queries, v.shape[2]), q.dtype)
    attend(q, k, v, out, math.ceil(v.shape[2] / TILE), ndrange=(heads, queries, TILE))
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
