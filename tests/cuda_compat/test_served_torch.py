"""torch's CUDA tensors, served from host memory."""

import copy

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.runner import serving_program

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    available = module.cuda.is_available()
    with serving_program("cpu", ["torch"]):
        yield module
    assert module.cuda.is_available() == available


@ka.from_cuda
def scale(x, factor, out):
    out[cuda.grid(1)] = factor * x[cuda.grid(1)]


def test_tensors_say_where_they_are(torch):
    host = torch.ones(3)
    x = host.cuda()
    on_gpu = [
        *(x, x[1:], x + 1, x.double(), x.new_zeros(2), torch.cat([x, x]), x.max(0).values, copy.deepcopy(x)),
        *(host.to("cuda"), host.to(0), host.to(x), host.type_as(x), host.to(device=x.device, dtype=int)),
        *(torch.zeros(2, device="cuda:0"), torch.empty_like(x), torch.as_tensor([1], device=x.device)),
        torch.nn.Linear(2, 2).to("cuda").weight,
        torch.nn.Linear(3, 2).cuda()(x),
    ]
    on_host = (
        host,
        x.cpu(),
        x.to("cpu"),
        x.to(host),
        torch.ones_like(x, device="cpu"),
        host.copy_(x),
        host.pin_memory(),
    )
    assert [(t.is_cuda, str(t.device)) for t in on_gpu] == [(True, "cuda:0")] * len(on_gpu)
    assert [(t.is_cuda, str(t.device)) for t in on_host] == [(False, "cpu")] * len(on_host)
    assert x.cuda() is x
    assert torch.cuda.is_available()
    assert (cuda.is_cuda_array(x), cuda.is_cuda_array(host)) == (True, False)


def test_data_moves_only_by_a_copy(torch):
    values = np.ones(3, np.float32)
    for x in torch.from_numpy(values).cuda(), torch.as_tensor(values, device="cuda"):
        for _ in range(3):  # the last takes the fast path
            scale[1, 3](x, 2, x)
        x.cpu().zero_()
        assert (x.tolist(), values.tolist()) == ([8] * 3, [1] * 3)
    with pytest.raises(TypeError, match=r"use \.cpu\(\)"):
        x.numpy()
    on_device = cuda.to_device(values)
    torch.as_tensor(on_device, device="cuda").fill_(5)
    assert on_device[0] == 5
    assert torch.from_dlpack(on_device).is_cuda


def test_training_through_a_programs_own_backward(torch):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            assert x.is_cuda
            out = torch.empty(len(x), device="cuda")
            scale[1, len(x)](cuda.as_cuda_array(x.detach()), 3, cuda.as_cuda_array(out))
            return out

        @staticmethod
        def backward(context, gradient):
            return Triple.forward(context, gradient)

    x = torch.ones(4, device="cuda", requires_grad=True)
    optimizer = torch.optim.SGD([x], lr=1)
    Triple.apply(x).square().sum().backward()
    optimizer.step()
    assert (x.grad.is_cuda, x.tolist()) == (True, [1 - 2 * 3 * 3] * 4)


def test_the_rest_is_refused_by_name(torch):
    with pytest.raises(NotImplementedError, match=r"does not serve torch\.cuda\.memory_stats"):
        torch.cuda.memory_stats()
    with pytest.raises(IndexError, match="one device"):
        torch.ones(1, device="cuda:1")
