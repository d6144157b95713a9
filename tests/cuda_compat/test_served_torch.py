"""torch's CUDA tensors, served from host memory."""

import copy
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat.runner import serving_program
from numba_ka.numba_bridge.cuda import has_driver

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
        torch.nn.Linear(2, 2).to(x).weight,
        *(host.type(torch.cuda.FloatTensor), host.type(x.type()), x.type(torch.int8), torch.from_dlpack(x)),
        torch.tensor(cuda.to_device(np.ones(2)), device="cuda"),
    ]
    on_host = (
        host,
        x.cpu(),
        x.to("cpu"),
        x.to(host),
        torch.ones_like(x, device="cpu"),
        host.copy_(x),
        host.pin_memory(),
        x.type(torch.FloatTensor),
    )
    assert [(t.is_cuda, str(t.device)) for t in on_gpu] == [(True, "cuda:0")] * len(on_gpu)
    assert [(t.is_cuda, str(t.device)) for t in on_host] == [(False, "cpu")] * len(on_host)
    assert x.cuda() is x
    assert torch.cuda.is_available()
    assert (cuda.is_cuda_array(x), cuda.is_cuda_array(host)) == (True, False)


def test_data_moves_only_by_a_copy(torch):
    values = np.ones(3, np.float32)
    for x in torch.from_numpy(values).cuda(), torch.as_tensor(data=values, device="cuda"):
        for _ in range(3):  # the last takes the fast path
            scale[1, 3](x, 2, x)
        x.cpu().zero_()
        x.type(torch.FloatTensor).zero_()
        x.numpy(force=True).fill(0)
        assert (x.tolist(), values.tolist()) == ([8] * 3, [1] * 3)
    with pytest.raises(TypeError, match=r"use \.cpu\(\)"):
        x.numpy()
    on_device = cuda.to_device(values)
    torch.as_tensor(on_device, device="cuda").fill_(5)
    torch.tensor(on_device, device="cuda").fill_(6)
    assert on_device[0] == 5
    assert torch.from_dlpack(on_device).is_cuda


def test_a_new_tensor_gets_its_gradient(torch):
    for make in torch.tensor, torch.asarray:
        for data in [3.0], np.array([3.0]), cuda.to_device(np.array([3.0])):
            x = make(data, device="cuda", requires_grad=True)
            x.square().sum().backward()
            assert (x.is_cuda, x.grad.tolist()) == (True, [6])


def test_cupy_shares_only_a_cuda_tensor(torch):
    from numba_ka.cuda_compat.frameworks.cupy_array import function

    tensors = torch.zeros(1), torch.zeros(1, device="cuda")
    for tensor in tensors:
        function(np.asarray)(tensor).fill(1)
    assert [tensor.item() for tensor in tensors] == [0, 1]


def test_other_threads_see_the_same(torch):
    x = torch.ones(2, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: x.cpu().zero_().cuda().is_cuda and x.is_cuda).result()
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("saved", ["cpu", "cuda"])
@pytest.mark.parametrize("asked", [None, "cpu", "cuda"])
def test_a_checkpoint_remembers_its_device(torch, saved, asked):
    torch.save(torch.ones(2, device=saved), file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location=asked)
    assert (loaded.device.type, loaded.tolist()) == (asked or saved, [1, 1])


def test_the_array_interface_shares_the_memory(torch):
    x = torch.ones(4, device="cuda")
    assert not hasattr(x.cpu(), "__cuda_array_interface__")
    assert hasattr(x, "__cuda_array_interface__") != has_driver()
    if not has_driver():
        view = cuda.from_cuda_array_interface(x[1::2].__cuda_array_interface__)
        scale[1, 2, cuda.stream()](x[::2], 3, view)
        assert x.tolist() == [1, 3, 1, 3]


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
