"""Operations under torch, against torch's own."""

from functools import partial

import numpy as np
import pytest

import numba_ka as ka
from tests.frameworks.operations import (
    Line,
    binned,
    cube,
    elementwise,
    impure,
    largest,
    mixed,
    plain_rotate,
    plain_wave,
    root,
    rotate,
    wave,
)
from tests.product.support import python, require

require("torch")
torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.only_on("cpu", "cuda"), pytest.mark.slow]
close, plain = torch.testing.assert_close, partial(plain_wave, torch)


@pytest.fixture
def rand(backend):
    torch.manual_seed(0)
    return partial(torch.rand, device=backend, dtype=torch.float64, requires_grad=True)


def agree(ours, theirs, *inputs, **tolerances):
    """In their values, and in the gradients of the inputs that need one."""
    got, expected = ours(*inputs), theirs(*inputs)
    close(got, expected, **tolerances)
    needed, seed = [x for x in inputs if getattr(x, "requires_grad", False)], torch.rand_like(got)
    kept = seed.clone()
    close(torch.autograd.grad(got, needed, seed), torch.autograd.grad(expected, needed, kept), **tolerances)
    assert torch.equal(seed, kept)


def test_both_modes_against_differences(rand):
    assert torch.autograd.gradcheck(wave, (rand(2, 3), rand(3), rand(())), check_forward_ad=True)


def test_strided_expanded_repeated_and_empty_inputs(rand):
    agree(lambda x, w: wave(x.T, w[::2]), lambda x, w: plain(x.T, w[::2]), rand(3, 2), rand(6))
    agree(lambda w: wave(w.expand(2, 3), w).sum(), lambda w: plain(w.expand(2, 3), w).sum(), rand(3))
    agree(wave, plain, rand(0, 3), rand(3))


def test_an_input_that_needs_no_gradient_takes_no_part(rand):
    @elementwise
    @ka.kernel
    def scrambled(x, noise, out):
        out[ka.index()] = x[ka.index()] * (noise.view(np.int64)[ka.index()] & 3)

    noise = rand(4, requires_grad=False)
    agree(scrambled, lambda x, noise: x * (noise.view(torch.int64) & 3), rand(4), noise)


def test_several_outputs_of_which_one_is_used(rand):
    x = rand(3)
    places = torch.tensor([0, 6, 2], device=x.device)
    agree(lambda x: binned(x, places, 4)[0], lambda x: x.new_zeros(4).index_add(0, places % 4, x), x)
    agree(lambda x: binned(x, places, 4)[1], torch.square, x)


def test_integer_outputs(rand):
    x = rand(3, 4)
    close(largest(x)[1], x.argmax(1).int())
    agree(lambda x: largest(x)[0], lambda x: x.amax(1), x)


def structured(x, a, slope):
    return mixed(x, (a, 4), Line(slope, 0.5), cube.py_func, mode="add")


def plain_structured(x, a, slope):
    return x**3 * a + 4 + slope / 2


def test_tensors_in_tuples_and_dataclasses(rand):
    agree(structured, plain_structured, rand(3), rand(3), rand(3))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats(rand, dtype):
    def wide(x, weight):
        return plain(x.float(), weight.float()).to(dtype)

    agree(wave, wide, rand(2, 3, dtype=dtype), rand(3, dtype=dtype))


def test_torch_func(rand):
    x, weight, func = rand(2, 3), rand(3), torch.func
    close(func.jvp(wave, (x, weight), (x, weight)), func.jvp(plain, (x, weight), (x, weight)))
    close(func.jacrev(wave, 1)(x, weight), func.jacrev(plain, 1)(x, weight))
    close(func.jacfwd(wave)(x, weight), func.jacfwd(plain)(x, weight))
    batch = rand(2, 4, 3)
    agree(torch.vmap(wave, (1, None)), torch.vmap(plain, (1, None)), batch, weight)
    assert torch.vmap(wave, (1, None))(batch[:, :0], weight).shape == (0, 2, 3)


@pytest.mark.parametrize("outer", ["jacrev", "jacfwd"])
@pytest.mark.parametrize("inner", ["jacrev", "jacfwd"])
def test_a_second_derivative_is_refused(rand, outer, inner):
    twice = getattr(torch.func, outer)(getattr(torch.func, inner)(wave))
    with pytest.raises(ka.LaunchError, match="no second derivative"):
        twice(rand(1, 2), rand(2))


def test_a_second_backward_pass_is_refused(rand):
    x = rand(2, 3)
    (gradient,) = torch.autograd.grad(wave(x, rand(3)).sum(), x, create_graph=True)
    with pytest.raises(ka.LaunchError, match="no second derivative"):
        (gradient + x).sum().backward()


def test_complex_values(rand):
    z, angle = rand(3, dtype=torch.complex128), rand(3)
    agree(lambda z, a: rotate(z.conj(), a), lambda z, a: plain_rotate(torch, z.conj(), a), z, angle)


def test_an_input_that_changed_since_the_forward_pass_is_noticed(rand):
    x = rand(2, 3).clone()
    out = wave(x, rand(3))
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        out.sum().backward()


def test_a_numpy_number_that_changes_afterwards_does_not_count(rand):
    x, weight, factor = rand(2, 3), rand(3), np.array(2.0)
    out = wave(x, weight, factor)
    factor += 1
    close(torch.autograd.grad(out.sum(), weight)[0], 2 * x.sin().sum(0))


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def test_compiled_with_several_operations(rand):
    def ours(x, weight):
        return structured(largest(wave(x, weight, factor=3.0))[0], weight, weight)

    def theirs(x, weight):
        return plain_structured(plain(x, weight, 3.0).amax(1), weight, weight)

    agree(compiled(ours), theirs, rand(3, 3), rand(3))


def test_dynamic_shapes_and_integers_compile_once(rand):
    function = compiled(lambda x, places, size: binned(x, places, size)[0], dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for count, size in (5, 3), (7, 4):
            x = rand(count)
            places = torch.arange(count, device=x.device)
            agree(
                function,
                lambda x, places, size: x.new_zeros(size).index_add(0, places % size, x),
                x,
                places,
                size,
            )


def test_forward_mode_inside_a_compiled_function(rand):
    x, weight = rand(2, 3).detach(), rand(3).detach()
    got = compiled(lambda x, w: torch.func.jvp(wave, (x, w), (x, w)))(x, weight)
    close(got, torch.func.jvp(plain, (x, weight), (x, weight)))


def test_the_first_call_may_be_a_compiled_one():
    python(
        "-c",
        "import torch\n"
        "from tests.frameworks.operations import root\n"
        "f = torch.compile(lambda x: root(x) + 1, backend='eager', fullgraph=True)\n"
        "assert f(torch.tensor([4.0])).item() == 3",
    )


def test_an_exported_graph_keeps_both_modes(rand):
    class Layer(torch.nn.Module):
        def forward(self, x, weight):
            return wave(x, weight)

    x, weight, forward_ad = rand(2, 3), rand(3), torch.autograd.forward_ad
    exported = torch.export.export(Layer(), (x, weight)).module()
    agree(exported, plain, x, weight)
    with torch.no_grad(), forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(exported(x, forward_ad.make_dual(weight, weight))).tangent
    close(tangent, plain(x, weight))


def test_opcheck(rand):
    torch.library.opcheck(*wave.as_torch(rand(2, 3), rand(3), 3.0))
    torch.library.opcheck(*largest.as_torch(rand(2, 3)))


def test_errors(rand):
    with pytest.raises(ValueError, match="no root below zero"):
        root(-rand(3))
    with pytest.raises(ka.LaunchError, match="writes to 'x'") as caught:
        impure(rand(3))
    assert caught.value.location[0].filename == __file__
    with pytest.raises(ka.LaunchError, match="'x' is a torch array, but 'weight' is a NumPy array"):
        wave(rand(2, 3), np.ones(3))
    with pytest.raises(ka.LaunchError, match=r"is on meta, but '\w+' is on"):
        wave(torch.ones(2, 3, device="meta"), rand(3))


@pytest.mark.only_on("cuda")
def test_the_current_stream_and_graph_capture(rand):
    x, weight = rand(2, 3).detach(), rand(3).detach()
    wave(x, weight, torch.tensor(2.0))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        close(wave(x + 1, weight, torch.tensor(2.0)), plain(x + 1, weight))
        agree(lambda x, w: wave(x + 1, w), lambda x, w: plain(x + 1, w), rand(2, 3), rand(3))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = root(wave(x, weight)[0])
    x *= 0.5
    graph.replay()
    close(out, plain(x, weight)[0].sqrt())
