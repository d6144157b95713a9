"""Tensors keep torch's own rules. tests/cuda/test_torch.py runs these on CUDA tensors."""

import warnings

import numpy as np
import pytest

import numba_ka as ka
from tests.product.support import require


@ka.kernel
def fill(x, value):
    x[ka.index()] = value


@ka.kernel
def double(x, out):
    out[ka.index()] = 2 * x[ka.index()]


@pytest.fixture
def torch():
    require("torch")
    import torch

    return torch


@pytest.fixture
def device():
    return "cpu"


WRITES = {
    "launch": lambda x: fill(x, 5.0, ndrange=4),
    "view": lambda x: fill(x[1:], 5.0, ndrange=3),
    "bound": lambda x: fill.bind(x, 5.0, ndrange=4)(),
    "copyto": lambda x: ka.copyto(x, 5),
    "map": lambda x: ka.algorithms.map(abs, x, out=x),
}


@pytest.mark.parametrize("write", WRITES)
def test_autograd_learns_of_a_write(torch, device, backend, write):
    weights, x = torch.ones(4, requires_grad=True, device=device), torch.ones(4, device=device)
    for _ in range(2):
        loss = (weights * x).sum()
        WRITES[write](x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("write", WRITES)
def test_a_write_that_autograd_would_need_is_warned_of(torch, device, write):
    x = torch.ones(4, requires_grad=True, device=device)
    for _ in range(2):
        with pytest.warns(UserWarning, match="requires grad") as caught:
            WRITES[write](x)
        assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        with torch.no_grad():
            WRITES[write](x)
        with torch.inference_mode():
            WRITES[write](made := torch.full((4,), 5.0, device=device))
        WRITES[write](made)


def test_reading_binding_and_tuning_are_no_writes(torch, device):
    x, out = torch.ones(4, requires_grad=True, device=device), torch.full((4,), 3.0, device=device)
    loss = (x * x * out).sum()
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            double(x, torch.empty_like(out), ndrange=4)
        double.bind(x, out, ndrange=4)
        ka.autotune(double, out, x, ndrange=4, groupsizes=[32, 64])
    loss.backward()
    assert x.grad.tolist() == [6] * 4


def test_a_tensor_stays_resizable(torch, device, backend):
    uses = [*WRITES.values(), ka.algorithms.sum, lambda x: ka.copyto(np.empty(4), x)]
    for use in uses:
        use(x := torch.ones(4, device=device))
        assert x.resize_(1000).numel() == 1000


def test_to_numpy_shares_memory_that_cannot_go_away(torch):
    x = torch.zeros(4)
    ka.to_numpy(x)[1] = 7
    assert x.tolist() == [0, 7, 0, 0] and not x.untyped_storage().resizable()


MOVES = {
    "share_memory_": lambda x: x.share_memory_(),
    "resize_": lambda x: x.resize_(2**20).resize_(4),
    "set_": lambda x: x.set_(x.clone()),
    "data": lambda x: setattr(x, "data", x.clone()),
    "storage": lambda x: x.untyped_storage().resize_(2**22),
}


def test_a_bound_launch_follows_a_tensor(torch, device, backend):
    for name, move in MOVES.items():
        x, out = torch.ones(4, device=device), torch.zeros(4, device=device)
        step = double.bind(x, out, ndrange=4)
        move(x), move(out)
        bystanders = [torch.zeros(4, device=device) for _ in range(4)]
        x += 1
        step()
        assert out.tolist() == [4] * 4 and not any(other.any() for other in bystanders), name


def test_a_bound_launch_refuses_a_tensor_that_is_no_longer_the_same(torch, device):
    changes = [
        lambda x, out: out.resize_(2),
        lambda x, out: out.as_strided_((4,), (0,)),
        lambda x, out: setattr(out, "data", out.data.view(torch.int32)),
        lambda x, out: out.set_(x),
        lambda x, out: out.untyped_storage().resize_(0),
    ]
    for change in changes:
        x, out = torch.ones(4, device=device), torch.zeros(4, device=device)
        step = double.bind(x, out, ndrange=4)
        change(x, out)
        with pytest.raises(ka.LaunchError, match=r"bind it again|freed") as caught:
            step()
        assert caught.value.kernel == "double" and caught.value.location[0].filename == __file__
        assert x.tolist() == [1] * 4


def test_a_tensor_without_its_values_in_memory_is_refused(torch, device):
    from torch._subclasses import FakeTensorMode

    def ones(size=4, **options):
        return torch.ones(size, device=device, **options)

    def with_storage(size):
        part = ones(8)[4:]
        part.untyped_storage().resize_(size)
        return part

    def launch(x):
        double(x, out, ndrange=4)
        return x

    out = ones()
    launch(ones())  # later ones try the shortcut
    with FakeTensorMode():
        fake = ones()
    refused = [
        (torch.ones(4, device="meta"), "no memory"),
        (fake, "no memory"),
        (with_storage(0), "freed"),
        (with_storage(28), "shrunk"),
        (ones().to_sparse(), "sparse"),
        (ones(dtype=torch.complex64).conj(), "resolve_conj"),
        (ones(dtype=torch.complex64).conj().imag, "resolve_neg"),
        (torch.zeros(4, dtype=torch.float8_e5m2), "float8_e5m2"),
    ]
    for bad, text in refused:
        for use in (launch, ka.algorithms.sum, ka.to_numpy, lambda x: ka.copyto(x, 0)):
            with pytest.raises(ka.LaunchError, match=text):
                use(bad)
    for transform in (torch.vmap, torch.func.functionalize):
        with pytest.raises(ka.LaunchError, match=r"argument 'x'.*no memory"):
            transform(launch)(ones((4, 4)))


def test_repeated_launches_read_each_tensor_anew(torch, device):
    @ka.kernel
    def scale(pair, factor):
        source, target = pair
        target[ka.indices()] = factor * source[ka.indices()]

    whole = torch.arange(120.0, device=device).reshape(10, 12)
    views = [whole, whole[:7], whole[2:, 1:], whole[::2, ::3], whole.T, whole[:1].expand(5, 12), whole[:0]]
    others = [whole.double(), whole[0], torch.nn.Parameter(whole), torch._neg_view(whole).resolve_neg()]
    for x in [*views, *others, *views]:
        out = torch.zeros(x.shape, dtype=x.dtype, device=device)
        version = out._version
        scale((x, out), 3, ndrange=tuple(x.shape))
        assert torch.equal(out, 3 * x) and (out._version > version) == bool(x.numel())
    with pytest.raises(ka.LaunchError, match="resolve_neg"):
        scale((torch._neg_view(whole), whole.clone()), 3, ndrange=(10, 12))


def test_a_repeated_launch_that_raises_still_tells_autograd(torch):
    @ka.kernel
    def fill_up_to(x, limit):
        x[ka.index()] = 1
        assert ka.index() < limit

    x = torch.zeros(4)
    fill_up_to(x, 4, ndrange=4)
    version = x._version
    with pytest.raises(AssertionError):
        fill_up_to(x, 3, ndrange=4)
    assert x._version > version


def test_torch_compile_breaks_its_graph_at_each_entry_point(torch, device):
    from numba import cuda

    def add_one(x):
        x[cuda.threadIdx.x] += 1

    total, graphs = torch.zeros(4, device=device), []
    bound = double.bind(total, total, ndrange=4)

    def keep(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=keep)
    def step(x):
        y = torch.zeros_like(x)
        fill(y, 2.0, ndrange=4)
        ka.from_cuda(add_one)[1, 4](y)
        ka.copyto(total, ka.algorithms.cumsum(x + y))
        bound()
        ka.algorithms.map(lambda a, b: a + b, total, y, out=y)
        double.bind(y, y, ndrange=4)()
        return y + x

    for _ in range(2):
        assert step(torch.ones(4, device=device)).tolist() == [23, 39, 55, 71]
    assert len(graphs) == 3  # one for each line with an operation of torch's
