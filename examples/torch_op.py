"""RMS normalisation as a torch layer. One kernel gives the values and both gradients.

Tensors are used in place: on the CPU, or on a GPU in torch's current stream.
"""

import math

import torch

import numba_ka as ka

GROUP = 64
EPSILON = 1e-6


@ka.kernel(groupsize=(1, GROUP))
def normalise(x: ka.Const, weight: ka.Const, out):
    row, lane = ka.indices()
    squares = 0.0
    for column in range(lane, x.shape[1], GROUP):
        squares += x[row, column] ** 2
    scale = 1 / math.sqrt(ka.group.sum(squares) / x.shape[1] + EPSILON)
    for column in range(lane, x.shape[1], GROUP):
        out[row, column] = scale * x[row, column] * weight[column]


rms_norm = ka.op(
    normalise,
    outputs=lambda x, weight: {"out": (x.shape, x.dtype)},
    ndrange=lambda x, weight: (len(x), GROUP),
)


def check(device):
    """Compare the values and the gradients with torch's own."""
    x = torch.randn(6, 100, device=device, requires_grad=True)
    weight = torch.randn(100, device=device, requires_grad=True)
    ours, theirs = rms_norm(x, weight), torch.nn.functional.rms_norm(x, weight.shape, weight, EPSILON)
    torch.testing.assert_close(ours, theirs)
    seed = torch.randn_like(x)
    torch.testing.assert_close(*(torch.autograd.grad(out, (x, weight), seed) for out in (ours, theirs)))


if __name__ == "__main__":
    check("cuda" if ka.backend().name == "cuda" else "cpu")
    print(f"the values and the gradients on {ka.backend().name} match torch's")
