"""RMS normalisation as a torch custom operation, with a kernel for each direction.

Kernels take tensors without a copy: on the CPU, or on a GPU in torch's current stream.
"""

import math

import torch

import numba_ka as ka

GROUP = 64
EPSILON = 1e-6


@ka.function
def mean_product(a, b):
    """The group shares the work, and each item gets the result."""
    partial = 0.0
    for column in range(ka.index(ka.Local), a.size, GROUP):
        partial += a[column] * b[column]
    return ka.group.sum(partial) / a.size


@ka.kernel(groupsize=(1, GROUP))
def forward(x: ka.Const, out):
    row, lane = ka.indices()
    scale = 1 / math.sqrt(mean_product(x[row], x[row]) + EPSILON)
    for column in range(lane, x.shape[1], GROUP):
        out[row, column] = scale * x[row, column]


@ka.kernel(groupsize=(1, GROUP))
def backward(x: ka.Const, gradient: ka.Const, out):
    row, lane = ka.indices()
    scale = 1 / math.sqrt(mean_product(x[row], x[row]) + EPSILON)
    along_x = mean_product(x[row], gradient[row]) * scale**2
    for column in range(lane, x.shape[1], GROUP):
        out[row, column] = scale * (gradient[row, column] - along_x * x[row, column])


def by_rows(kernel, x, *others):
    """Launch one group for each row, whatever the leading axes."""
    out = x.new_empty(x.shape)
    matrices = [tensor.reshape(-1, x.shape[-1]) for tensor in (x, *others, out)]
    kernel(*matrices, ndrange=(len(matrices[0]), GROUP))
    return out


@torch.library.custom_op("example::rms_norm", mutates_args=())
def rms_norm(x: torch.Tensor) -> torch.Tensor:
    return by_rows(forward, x)


@torch.library.custom_op("example::rms_norm_backward", mutates_args=())
def rms_norm_backward(x: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    return by_rows(backward, x, gradient)


# torch.compile traces with tensors that have no data, and needs only the shape of each result.
rms_norm.register_fake(lambda x: x.new_empty(x.shape))
rms_norm_backward.register_fake(lambda x, gradient: x.new_empty(x.shape))
rms_norm.register_autograd(
    lambda ctx, gradient: rms_norm_backward(*ctx.saved_tensors, gradient),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


def check(device):
    """Compare the values and the gradient with torch's own."""
    x = torch.randn(2, 3, 100, device=device, requires_grad=True)
    weights = torch.randn_like(x)
    ours, theirs = rms_norm(x), torch.nn.functional.rms_norm(x, x.shape[-1:], eps=EPSILON)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, x, weights), torch.autograd.grad(theirs, x, weights))


if __name__ == "__main__":
    check("cuda" if ka.backend().name == "cuda" else "cpu")
    print(f"the values and the gradient on {ka.backend().name} match torch's")
