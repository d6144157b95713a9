"""numba.cuda's host calls under the switch: each is served or refused by name, and needs no driver."""

import inspect
import operator
import types

import numba
import numpy as np
import pytest
from numba import cuda

import numba_ka as ka
from numba_ka.cuda_compat import host_api
from numba_ka.cuda_compat.switch import serving
from numba_ka.cuda_compat.vocabulary.names import Word, recognise
from numba_ka.interface import transfer, unwritten
from numba_ka.numba_bridge.cuda import has_driver, originals

pytest.importorskip("numba_cuda")

# They need no driver, or work through the calls that are served.
LEFT_AS_THEY_ARE = {
    *("In", "Out", "InOut", "Reduce", "reduce", "vectorize", "guvectorize", "prepare_shape_strides_dtype"),
    *("CudaSupportError", "KernelRuntimeError", "MemoryInfo", "declare_device"),
    *("BaseCUDAMemoryManager", "HostOnlyCUDAMemoryManager", "GetIpcHandleMixin"),
    *("Archive", "CUSource", "Cubin", "Fatbin", "LinkableCode", "LTOIR", "PTXSource"),
    *(
        "compile",
        "compile_all",
        "compile_ptx",
        "compile_for_current_device",
        "compile_ptx_for_current_device",
    ),
}


@pytest.fixture(autouse=True)
def served():
    with serving("cpu"):
        yield


def test_each_public_name_is_accounted_for():
    with originals():
        public = {name: value for name, value in vars(cuda).items() if not name.startswith("_")}
    data = (types.ModuleType, str, bool, tuple)
    calls = {
        name for name, value in public.items() if not (isinstance(value, data) or hasattr(cuda.types, name))
    }
    in_kernels = {name for name in calls if isinstance(recognise(public[name]), Word)}
    replaced = {name for name in calls if getattr(cuda, name) is not public[name]}
    assert {"grid", "atomic", "float32x2"} <= in_kernels
    assert calls - in_kernels - replaced == LEFT_AS_THEY_ARE


def test_stand_ins_take_the_same_keywords():
    with originals():
        theirs = {name: getattr(cuda, name) for name in host_api.STAND_INS if "." not in name}
    for name, function in theirs.items():
        if inspect.isfunction(function) and name not in host_api.REFUSED:
            named = inspect.signature(function).parameters.values()
            keywords = {p.name: None for p in named if p.kind is p.POSITIONAL_OR_KEYWORD}
            inspect.signature(getattr(cuda, name)).bind(**keywords)


@pytest.mark.parametrize("name", host_api.REFUSED)
def test_refusals_name_the_call(name):
    with pytest.raises(NotImplementedError, match=f"does not serve cuda.{name}"):
        operator.attrgetter(name)(cuda)(None, 1, 2)


def test_each_member_of_the_objects_is_served_or_named():
    driver, array = cuda.cudadrv.driver, cuda.to_device(np.zeros((2, 2)))
    with originals():
        array_class = cuda.devicearray.DeviceNDArray
    pairs = [
        *((driver.Context, cuda.current_context()), (driver.Device, cuda.get_current_device())),
        *((driver.Stream, cuda.stream()), (driver.Event, cuda.event())),
        *((array_class, array), (driver.MemoryPointer, array.gpu_data)),
        (cuda.dispatcher.CUDADispatcher, cuda.jit(lambda: None)),
    ]
    lacking = set()
    for theirs, ours in pairs:
        for name in (name for name in dir(theirs) if not name.startswith("_")):
            try:
                getattr(ours, name)
            except AttributeError as error:
                assert name in str(error)
                assert "numba-ka" in str(error)
                lacking.add((theirs.__name__, name))
    assert {name for cls, name in lacking if cls in ("Stream", "Event", "DeviceNDArray")} == {
        "device_ctypes_pointer",
        "get_ipc_handle",
    }


def test_nothing_reaches_the_driver():
    with pytest.raises(NotImplementedError, match="needs NVIDIA's driver"):
        cuda.cudadrv.driver.Device(0)
    with originals():
        imported_early = cuda.to_device
    with pytest.raises(NotImplementedError, match="before the switch"):
        imported_early(np.zeros(1))
    assert cuda.cudadrv.driver.driver.get_device() is cuda.gpus[0]
    if cuda.cudadrv.driver.driver.pid is None:
        with pytest.raises(NotImplementedError, match="NVIDIA's driver"):
            cuda.cudadrv.driver.driver.cuCtxResetPersistingL2Cache()


def test_contexts_devices_and_streams():
    context = cuda.current_context()
    context.deallocations.clear()
    context.memory_manager.deallocations.clear()
    free, total = context.get_memory_info()
    assert 0 < int(free) <= int(total)
    assert cuda.gpus.lst[0]._device.get_primary_context() is context
    assert int(cuda.external_stream(77)) == 77
    stream = cuda.stream()
    assert cuda.device_array(4, stream=stream)[1:].reshape(3, 1).stream is stream
    assert cuda.runtime.get_version() >= (12, 0)
    with pytest.raises(IndexError, match="one device"):
        cuda.current_context(1)


def test_arrays_over_the_memory_of_others():
    array = cuda.to_device(np.arange(6, dtype=np.int32))
    rows = cuda.devicearray.DeviceNDArray((2, 2), (8, 4), np.int32, gpu_data=array[2:].gpu_data)
    assert rows.copy_to_host().tolist() == [[2, 3], [4, 5]]
    cuda.cudadrv.driver.device_memset(rows, 0, 8)
    assert array.copy_to_host().tolist() == [0, 1, 0, 0, 4, 5]
    with pytest.raises(ValueError, match="size of buffer"):
        cuda.devicearray.DeviceNDArray(5, 4, np.int32, gpu_data=array[2:].gpu_data)
    with pytest.raises(TypeError, match=r"cuda\.to_device"):
        cuda.as_cuda_array(np.zeros(1))


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [(-1, int, "negative"), (2.0, int, "integers"), (2, object, "Python objects")],
)
def test_arrays_that_cannot_be(shape, dtype, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cuda.device_array(shape, dtype)


def double(x):
    x[cuda.grid(1)] *= 2


def test_the_array_interface_is_served_only_where_no_gpu_could_get_it():
    array = cuda.to_device(np.arange(4.0))
    assert hasattr(array, "__cuda_array_interface__") != has_driver()
    if not has_driver():
        foreign = types.SimpleNamespace(__cuda_array_interface__=array[::-2].__cuda_array_interface__)
        cuda.jit(double)[1, 2](foreign)
        cuda.as_cuda_array(foreign)[1] = 7
        assert array.copy_to_host().tolist() == [0, 7, 2, 6]
        on_stream = array.bind(stream := cuda.stream())
        imported = cuda.from_cuda_array_interface(on_stream.__cuda_array_interface__).stream
        assert (imported.external, int(imported)) == (True, int(stream))

        @cuda.jit
        def capturing(out):
            out[0] = foreign[1]

        out = np.zeros(1)
        capturing[1, 1](out)
        assert out[0] == 7


def test_an_array_on_a_real_gpu_gets_the_methods_of_a_device_array(monkeypatch):
    def memory_of(array):  # this test's GPU is the host
        return np.asarray(types.SimpleNamespace(__array_interface__=array.__cuda_array_interface__))

    monkeypatch.setattr(transfer, "read", lambda array: memory_of(array).copy())
    monkeypatch.setattr(transfer, "copyto", lambda array, values: np.copyto(memory_of(array), values))
    table = np.arange(12.0).reshape(3, 4)
    real = types.SimpleNamespace(__cuda_array_interface__=table[::-1].__array_interface__)
    view = cuda.to_device(real)
    assert (view.shape, view.size, len(view), view[0, 1]) == ((3, 4), 12, 3, 9)
    assert view[1].reshape(2, 2)[:, 1].copy_to_host().tolist() == [5, 7]
    view[0, 1::2] = -1
    view[2].copy_to_device(view[0])
    assert table.tolist() == [[8, -1, 10, -1], [4, 5, 6, 7], [8, -1, 10, -1]]
    copy = cuda.device_array_like(real)
    copy.copy_to_device(real)
    assert copy.copy_to_host().tolist() == table.tolist()
    stretched = cuda.devicearray.DeviceNDArray(shape=2, strides=(0,), dtype="f8", gpu_data=view[1].gpu_data)
    assert np.asarray(stretched).tolist() == [4, 4]
    with pytest.raises(AttributeError, match=r"does not serve 'transpose'.*--real-gpu"):
        view.transpose()
    with pytest.raises(ka.CompileError, match="`real` is an array on a GPU"):
        cuda.jit(lambda: real[0])[1, 1]()


def test_managed_arrays_are_numpy_arrays_and_device_arrays():
    array = cuda.managed_array(3, np.int64, attach_global=False)
    array[:] = 1, 2, 3
    cuda.jit(double)[1, 3](array)
    assert cuda.is_cuda_array(array)
    assert array.copy_to_host().tolist() == array.tolist() == [2, 4, 6]
    assert ka.algorithms.sum(array) == ka.algorithms.sum(cuda.to_device(array)) == 12


def test_the_host_s_writes_to_a_new_array_are_noted():
    with ka.use("debug"):
        array = cuda.device_array((2, 3), np.int16)
    array[0, 1] = -1
    array[1, 1:].copy_to_device(np.zeros(2, np.int16))
    assert unwritten.flags(array.memory).all(axis=-1).tolist() == [[1, 0, 1], [1, 0, 0]]
    cuda.jit(double)[1, 3](array[0], backend="cpu")
    assert unwritten.flags(array.memory) is None


def test_specialize_and_launch_bounds():
    @cuda.jit(launch_bounds=(64, 2))
    def store(out, x):
        out[0] = x + cuda.blockDim.x

    out = np.zeros(1)
    special = store.specialize(out, np.int8(1))
    assert (store.specialized, special.specialized) == (False, True)
    special.forall(1)(out, 257)
    assert out[0] == 65
    assert (store[(2, 3), 4].griddim, store[(2, 3), 4].blockdim) == ((2, 3, 1), (4, 1, 1))
    with pytest.raises(ka.LaunchError, match="launch_bounds allow 64"):
        store[1, (16, 8)]


def test_each_kind_of_arguments_gets_its_own_casts():
    @cuda.jit(["void(f8[:], i8, UniTuple(f4, 2))", "void(f8[:], u8, UniTuple(f4, 2))", "void(i8[:], i1, f8)"])
    def store(out, x, y):
        out[0] = x
        if isinstance(y, tuple):
            out[1] = y[1]

    reals, whole = np.zeros(2), np.zeros(2, np.int64)
    for given in (-3, 2**63, np.int16(5), True, -3):
        store[1, 1](reals, given, (0.0, 0.1))
        assert reals.tolist() == [given, np.float32(0.1)]
    for given, expected in ((5, 5), (300, 44), (-2.7, -2), (np.int64(-129), 127)):
        store[1, 1](whole, given, 0)
        assert whole[0] == expected
    with pytest.raises(ka.LaunchError, match="declared for"):
        store[1, 1](np.zeros((1, 1)), 1, (0.0, 0.1))
    with pytest.raises(ka.LaunchError, match="divide with //"):
        store[1.0, 1]


def test_argument_extensions():
    class Negating:
        def __init__(self, type_=None):
            self.type = type_

        def prepare_args(self, ty, val, stream, retr):
            negated = -val
            retr.append(lambda: np.negative(negated, out=val))
            return self.type or ty, negated

    @cuda.jit
    def increment(x):
        x[0] += 1

    x = np.full(1, 5)
    increment.extensions.append(Negating())
    increment[1, 1](x)
    assert x[0] == 4
    with pytest.raises(ka.LaunchError, match="must keep an argument's type"):
        cuda.jit(extensions=[Negating(numba.uint64)])(double)[1, 1](x)


def test_records_and_types_of_device_arrays():
    dtype = np.dtype([("n", np.int32), ("x", np.float32, 2)])
    record = cuda.devicearray.DeviceRecord(dtype)
    record["n"], record["x"][:] = 3, 0.5
    assert (record["n"], record.copy_to_host()["x"].tolist()) == (3, [0.5, 0.5])
    assert isinstance(cuda.device_array(2, dtype)[1], cuda.devicearray.DeviceRecord)
    assert numba.typeof(record) == numba.from_dtype(dtype)
    assert numba.typeof(cuda.device_array((2, 3), order="F")) == numba.float64[::1, :]


def test_recompile_takes_a_global_array_again():
    table, out = np.ones(1), np.zeros(1)

    @cuda.jit
    def read(out):
        out[0] += table[0]

    read[1, 1](out)
    table[0] = 10
    read[1, 1](out)
    read.recompile()
    read[1, 1](out)
    assert out[0] == 12
