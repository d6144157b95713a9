"""Each table: the suite that measures it, its columns, and the project's speed targets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks import algorithm_calls as calls
from benchmarks import applications as apps
from benchmarks import derivatives, generated, kernels
from benchmarks.kernels import ALL, CORE
from benchmarks.markdown import Grid, Ratio, Target
from benchmarks.results import Results


@dataclass(frozen=True)
class Table:
    suite: str
    processes: Sequence[Sequence[str]]
    """The contestants of each pytest process."""
    grids: Sequence[Grid]
    targets: Sequence[Target]
    seconds: float = 0.4
    """The time to spend on each measurement."""
    remark: Callable[[Results], str] = lambda results: ""

    @property
    def contestants(self) -> list[str]:
        return [contestant for process in self.processes for contestant in process]


def _application_sets(tuned: float, later: float) -> list[tuple[tuple[str, ...], str, float]]:
    """Each with its title, and the geometric mean that it should reach."""
    return [
        (apps.TUNED, ", the twenty", tuned),
        (apps.LATE, ", the late thirty", later),
        (apps.NEWEST, ", the newest six", later),
    ]


def applications() -> Table:
    """Application kernels on one CPU thread beside ISPC, g++ and an njit loop; scatter-add on all."""
    titles = {"ka": "numba-ka", "ispc": "ISPC", "g++": "g++", "njit": "njit"}
    grids, targets = [], []
    for rows, title, mean in _application_sets(tuned=1.25, later=1.0):
        faster = Ratio(f"faster / ours{title}", ("ispc", "g++"), "ka", rows)
        grids.append(Grid(rows, titles, [faster, Ratio("njit / ours", ("njit",), "ka", rows)]))
        targets.append(Target(faster, at_least=mean, mean=True))
    parallel = {"ka-all": "numba-ka on all cores", "prange": "prange"}
    scatter = Ratio("prange / ours", ("prange",), "ka-all", apps.scattering())
    grids.append(Grid(scatter.rows, parallel, [scatter]))
    targets += [Target(grids[0].ratios[0], at_least=0.9), Target(scatter, at_least=0.9)]
    return Table("applications", [[*titles, *parallel]], grids, targets, seconds=0.1)


def applications_on_cuda() -> Table:
    """Application kernels on the CUDA target beside CUDA C."""
    grids, targets = [], []
    for rows, title, mean in _application_sets(tuned=1.05, later=0.95):
        ratio = Ratio(f"CUDA C / ours{title}", ("cuda-c",), "ka", rows)
        grids.append(Grid(rows, {"ka": "numba-ka", "cuda-c": "CUDA C"}, [ratio]))
        targets.append(Target(ratio, at_least=mean, mean=True))
    targets.append(Target(grids[0].ratios[0], at_least=0.9))
    return Table("cuda", [["ka", "cuda-c"]], grids, targets, seconds=0.05)


def cpu() -> Table:
    """The CPU target beside PoCL, Intel's OpenCL runtime and numba.prange."""
    pocl = Ratio("PoCL / ours", ("pocl",), "ka", CORE)
    faster = Ratio("faster runtime / ours", ("pocl", "intel"), "ka", ALL)
    prange = Ratio("ours / prange", ("ka",), "prange", kernels.barrier_free())
    titles = {"ka": "numba-ka", "pocl": "PoCL", "intel": "Intel", "prange": "prange"}
    targets = [
        Target(pocl, at_least=2.0, mean=True),
        Target(pocl, at_least=0.8),
        Target(faster, at_least=2.0, mean=True),
        Target(faster, at_least=0.9),
        Target(prange, at_most=1.05),
    ]
    return Table("cpu", [list(titles)], [Grid(ALL, titles, [pocl, faster, prange])], targets)


def opencl() -> Table:
    """The OpenCL target beside OpenCL C on the same runtime."""
    runtimes = {"pocl": "PoCL", "intel": "Intel"}
    titles: dict[str, str] = {}
    ratios = []
    for name, title in runtimes.items():
        titles |= {f"ka-{name}": f"numba-ka on {title}", name: f"C on {title}"}
        ratios.append(Ratio(f"C / ours on {title}", (name,), f"ka-{name}", CORE))
    targets = [
        target for r in ratios for target in (Target(r, at_least=0.9, mean=True), Target(r, at_least=0.6))
    ]
    return Table("cpu", [list(titles)], [Grid(CORE, titles, ratios)], targets)


def opencl_on_gpu() -> Table:
    """The OpenCL target beside the CUDA target, on one NVIDIA GPU."""
    ratio = Ratio("cuda / opencl", ("cuda",), "opencl", ALL + apps.ALL)
    titles = {name: name for name in ("cuda", "opencl")}
    targets = [Target(ratio, at_least=0.85, mean=True), Target(ratio, at_least=0.6)]
    return Table("opencl_gpu", [list(titles)], [Grid(ratio.rows, titles, [ratio])], targets, seconds=0.05)


def cuda() -> Table:
    """The CUDA target beside CUDA C and numba.cuda, and its launch costs."""
    raw = Ratio("CUDA C / ours", ("cuda-c",), "ka", CORE)
    ieee = Ratio("IEEE C / ours", ("cuda-c-ieee",), "ka", CORE)
    plain = Ratio("numba.cuda / ours", ("numba-cuda",), "ka", CORE)
    titles = {"ka": "numba-ka", "cuda-c": "CUDA C", "cuda-c-ieee": "IEEE C", "numba-cuda": "numba.cuda"}
    # The triad moves three arrays where the copy moves two.
    bandwidth = Ratio("triad's rate / copy rate", ("copy",), "ka", ["triad"], factor=3 / 2)
    launchers = {
        "ka": "CuPy arrays",
        "ka-torch": "torch tensors",
        "ka-numba": "numba.cuda arrays",
        "ka-bound": "bound",
    }
    launches = [
        Ratio(f"{title} / RawKernel", (name,), "cuda-c", ["launch"]) for name, title in launchers.items()
    ]
    small_sum = Ratio("small sum / CuPy's", ("ka",), "cupy", ["small sum"])
    grids = [
        Grid(CORE, titles, [raw, ieee, plain]),
        Grid(["launch"], {"cuda-c": "RawKernel", **launchers}, launches, unit="µs"),
        Grid(["small sum"], {"ka": "numba-ka", "cupy": "CuPy"}, [small_sum], unit="µs"),
    ]
    targets = [
        *(Target(ratio, at_least=1.0, mean=True) for ratio in (raw, ieee)),
        *(Target(ratio, at_least=0.9) for ratio in (raw, ieee, bandwidth)),
        *(Target(ratio, at_most=bound) for ratio, bound in zip(launches, (1.5, 2.0, 1.5, 1.1), strict=True)),
        Target(small_sum, at_most=2.0),
    ]
    contestants = [*titles, "copy", "ka-torch", "ka-numba", "ka-bound", "cupy"]
    return Table("cuda", [contestants], grids, targets, seconds=0.05, remark=cuda_remark)


def cuda_remark(results: Results) -> str:
    text = (
        "CUDA C is CuPy's RawKernel, which flushes float32 denormals to zero. "
        "IEEE C is the same source with NVRTC's defaults, which keep them."
    )
    (items,) = kernels.load("triad").sizes["gpu"]
    for title, contestant, arrays in (("The card copies", "copy", 2), ("Our triad runs", "ka", 3)):
        if seconds := results.seconds("triad", contestant):
            text += f" {title} at {arrays * 4 * items / seconds / 1e9:.0f} GB/s, read and written."
    return text


def launch() -> Table:
    """A warm launch of 256 items with three arrays on the CPU, beside an njit call."""
    warm = Ratio("launch / njit", ("ka",), "njit", ["launch"])
    bound = Ratio("bound / njit", ("ka-bound",), "njit", ["launch"])
    tensors = Ratio("tensors / launch", ("ka-torch",), "ka", ["launch"])
    titles = {"ka": "launch", "ka-bound": "bound", "ka-torch": "tensors", "njit": "njit", "prange": "prange"}
    grid = Grid(["launch"], titles, [warm, bound, tensors], unit="µs")
    targets = [Target(warm, at_most=6.0), Target(bound, at_most=2.0), Target(tensors, at_most=5.0)]
    jitted = Ratio("from @njit / bound", ("ka-njit",), "ka-bound", ["launch"])
    closed = Ratio("after a profile / bound", ("profile-closed",), "ka-bound", ["launch"])
    others = {"ka-njit": "from @njit", "profile-closed": "after a profile", "profile-open": "in a profile"}
    second = Grid(["launch"], {"ka-bound": "bound", **others}, [jitted, closed], unit="µs")
    targets += Target(jitted, at_most=1.5), Target(closed, at_most=1.1)
    return Table("launch", [[*titles, *others]], [grid, second], targets)


def arguments() -> Table:
    """A warm launch on the CPU that reads a global array or an object, beside one with plain arguments."""
    kinds = ["global", "dataclass", "method", "record", "jitclass", "series"]
    ratios = [Ratio(f"{kind} / plain", (kind,), "plain", ["launch"]) for kind in kinds]
    titles = {name: name for name in ("plain", *kinds)}
    return Table("arguments", [list(titles)], [Grid(["launch"], titles, ratios, unit="µs")], [])


def operations() -> Table:
    """A call of a ka.op under torch and JAX, beside the framework's own and a hand-written custom_op."""
    titles = {"ka": "ka.op", "native": "native", "glue": "custom_op"}
    grids = []
    for framework, peers in ("torch", ["native", "glue"]), ("JAX", ["native"]):
        rows = [
            f"{framework} {device} {work}" for device in ("cpu", "cuda") for work in ("forward", "gradients")
        ]
        ratios = [Ratio(f"ka.op / {titles[peer]}", ("ka",), peer, rows) for peer in peers]
        grids.append(Grid(rows, {name: titles[name] for name in ("ka", *peers)}, ratios, unit="µs"))
    return Table("operations", [list(titles)], grids, [])


def dialect() -> Table:
    """A warm launch of a numba.cuda kernel on the CPU, with and without a declared signature."""
    rows = ["3 arguments", "15 arguments"]
    declared = Ratio("declared / lazy", ("declared",), "lazy", rows)
    titles = {"lazy": "no signature", "declared": "declared"}
    grid = Grid(rows, titles, [declared], unit="µs")
    return Table("dialect", [list(titles)], [grid], [Target(declared, at_most=2.0)])


SPECIAL_FUNCTIONS = (
    *("erf", "erfc", "erfinv", "ndtr", "expit", "logit"),
    *("gamma", "gammaln", "digamma", "i0", "i1", "j0", "j1"),
)
FLOATS = ("float32", "float64")


def library() -> Table:
    """On one CPU thread: special functions beside SciPy's, and itertools.product beside nested loops."""
    rows, windows = SPECIAL_FUNCTIONS, ["3 x 3", "21 x 21"]
    titles = {
        f"{who}-{t}": f"{name}, {t}" for t in FLOATS for who, name in (("ka", "ours"), ("scipy", "SciPy"))
    }
    ratios = [Ratio(f"SciPy / ours, {t}", (f"scipy-{t}",), f"ka-{t}", rows) for t in FLOATS]
    loops = {"product": "product", "loops": "nested loops"}
    nesting = Ratio("product / loops", ("product",), "loops", windows)
    grids = [Grid(rows, titles, ratios, unit="µs"), Grid(windows, loops, [nesting], unit="µs")]
    return Table("library", [[*titles, *loops]], grids, [Target(nesting, at_most=1.1)])


def scaling() -> Table:
    """The CPU target from one thread to two, and with ten times the items."""
    rows = kernels.compute_bound()
    ours = Ratio("1 thread / 2 threads", ("ka-1",), "ka-2", rows)
    each = Ratio("1 on each / 2 threads", ("ka-each",), "ka-2", rows)
    prange = Ratio("1 / 2 for prange", ("prange-1",), "prange-2", rows)
    items = Ratio("10x / 1x", ("ka-10x",), "ka-1x", kernels.STREAMING)
    threads = {
        "ka-1": "1 thread",
        "ka-each": "1 on each core",
        "ka-2": "2 threads",
        "prange-1": "prange on 1",
        "prange-2": "prange on 2",
    }
    sizes = {"ka-1x": f"{kernels.BEYOND_CACHES:,} items", "ka-10x": "ten times as many"}
    grids = [Grid(rows, threads, [ours, each, prange]), Grid(kernels.STREAMING, sizes, [items])]
    targets = [Target(ours, at_least=1.8), Target(items, at_most=11.0)]
    return Table("scaling", [[*threads, *sizes]], grids, targets)


def first_launch() -> Table:
    """The tiled matmul's first launch in a new process, beside a parallel njit matmul's."""
    cold = Ratio("cold / njit", ("ka-cold",), "njit", ["matmul"])
    warm = Ratio("warm / cold", ("ka-warm",), "ka-cold", ["matmul"])
    titles = {"ka-cold": "empty cache", "ka-warm": "warm cache", "njit": "njit(parallel=True)"}
    grid = Grid(["matmul"], titles, [cold, warm], unit="s")
    return Table("compile", [list(titles)], [grid], [Target(cold, at_most=3.0), Target(warm, at_most=0.25)])


def growth() -> Table:
    """The compile time of generated kernels, and of ones ten times their size."""
    rows = list(generated.KINDS)
    ratio = Ratio("10x / 1x", ("ka-10x",), "ka-1x", rows)
    titles = {"ka-1x": "first launch", "ka-10x": "at ten times the size"}
    return Table(
        "growth", [list(titles)], [Grid(rows, titles, [ratio], unit="s")], [Target(ratio, at_most=15.0)]
    )


DEBUG_ITEMS = {"4,096 items": 2**12, "16,777,216 items": 2**24}


def debug() -> Table:
    """The tree reduction on the debug back end, beside numba.cuda's simulator."""
    rows = list(DEBUG_ITEMS)
    simulator = Ratio("simulator / debug", ("simulator",), "debug", rows[:1])
    titles = {"debug": "debug", "cpu": "cpu", "simulator": "numba.cuda's simulator"}
    grid = Grid(rows, titles, [simulator, Ratio("debug / cpu", ("debug",), "cpu", rows)])
    return Table("debug", [list(titles)], [grid], [Target(simulator, at_least=1000)])


def algorithms() -> Table:
    """ka.algorithms beside NumPy on the CPU, and beside CuPy on a GPU."""

    def against(peer: str, ours: str, what: str, *rows: str) -> Ratio:
        return Ratio(f"{titles[peer]} / ours{what}", (peer,), ours, rows)

    titles = {"ka": "numba-ka", "numpy": "NumPy", "ka-cuda": "numba-ka", "cupy": "CuPy"}
    grids = [
        Grid(
            list(calls.CALLS),
            {ours: titles[ours], peer: titles[peer]},
            [against(peer, ours, "", *calls.CALLS)],
        )
        for peer, ours in (("numpy", "ka"), ("cupy", "ka-cuda"))
    ]
    streaming = (*calls.SUMS, *calls.CUMSUMS)
    targets = [
        Target(
            against("numpy", "ka", ", all but sorts", *streaming, *calls.AXIS_SUMS, *calls.OTHERS),
            at_least=1.5,
        ),
        Target(against("numpy", "ka", ", argsort", *calls.ARGSORTS), at_least=1.5),
        Target(against("numpy", "ka", ", sort", *calls.SORTS), at_least=0.5),
        Target(against("cupy", "ka-cuda", ", sum and cumsum", *streaming), at_least=0.9),
        Target(against("cupy", "ka-cuda", ", sort", *calls.SORTS), at_least=0.5),
    ]
    sizes = (
        f"2**{calls.CPU_BITS} elements on the CPU and 2**{calls.GPU_BITS} on the GPU; float32 unless named."
    )
    return Table(
        "algorithms", [["ka", "numpy"], ["ka-cuda", "cupy"]], grids, targets, 0.2, lambda results: sizes
    )


def matmul() -> Table:
    """ka.algorithms.matmul and the attention example, beside NumPy's BLAS, cuBLAS and torch."""
    on_cpu, on_gpu, halves = (
        ["float32", "float64"],
        ["float16", "bfloat16", "float32"],
        ["float16", "bfloat16"],
    )
    titles = {"ka": "numba-ka", "numpy": "NumPy", "numpy-widest": "NumPy, widest kernel", "torch": "torch"}
    forms = {"ka-4000": "4000³", "ka-at": "aᵀ", "ka-bt": "bᵀ"}
    gpu_titles = {"ka-cuda": "numba-ka", "torch-cuda": "torch", **forms, "ka-opencl": "opencl"}
    blas = Ratio("faster NumPy / ours", ("numpy", "numpy-widest"), "ka", on_cpu)
    kept = [
        Ratio(
            f"speed kept at {title}", ("ka-cuda",), name, on_gpu, (4000 / 4096) ** 3 if "4000" in name else 1
        )
        for name, title in forms.items()
    ]

    def against(peer: str, ours: str, what: str, rows: Sequence[str]) -> Ratio:
        return Ratio(f"torch / ours{what}", (peer,), ours, rows)

    cpu_rows, gpu_rows = [*on_cpu, "attention"], [*on_gpu, "attention"]
    grids = [
        Grid(cpu_rows, titles, [blas, against("torch", "ka", "", cpu_rows)]),
        Grid(gpu_rows, gpu_titles, [against("torch-cuda", "ka-cuda", "", gpu_rows), *kept]),
    ]
    targets = [
        Target(blas, at_least=0.85),
        Target(against("torch", "ka", ", attention on the CPU", ["attention"]), at_least=0.7),
        Target(against("torch-cuda", "ka-cuda", ", 16 bits on the GPU", halves), at_least=0.7),
        Target(against("torch-cuda", "ka-cuda", ", float32 on the GPU", ["float32"]), at_least=0.8),
        *(Target(ratio, at_least=0.8) for ratio in kept),
        Target(against("torch-cuda", "ka-cuda", ", attention on the GPU", ["attention"]), at_least=0.25),
    ]
    sizes = (
        "Products are 2048³ on the CPU and 4096³ on the GPU, where torch calls cuBLAS. "
        "Attention is 32 x 2048 x 64, in float32 on the CPU and float16 on the GPU."
    )
    return Table("matmul", [list(titles), list(gpu_titles)], grids, targets, 1.0, lambda results: sizes)


def gradients() -> Table:
    """ka.vjp beside the kernel itself and adjoints by hand, on the CPU and a GPU, and beside Warp's."""
    rows, grids, targets, processes = list(derivatives.PROBLEMS), [], [], []
    for suffix, where in (("", "the CPU"), ("-cuda", "the GPU")):
        titles = {f"kernel{suffix}": "kernel", f"vjp{suffix}": "vjp", f"hand{suffix}": "by hand"}
        kernel, vjp, hand = titles
        ratios = [
            Ratio(f"vjp / kernel on {where}", (vjp,), kernel, rows),
            Ratio(f"vjp / by hand on {where}", (vjp,), hand, derivatives.BY_HAND),
        ]
        targets += [Target(ratios[0], at_most=4, mean=True), Target(ratios[1], at_most=1.5)]
        if not suffix:
            titles["warp"] = "Warp"
            ratios.append(Ratio("Warp / vjp", ("warp",), vjp, rows))
            targets.append(Target(ratios[2], at_least=3))
        grids.append(Grid(rows, titles, ratios))
        processes.append(list(titles))
    return Table("derivatives", processes, grids, targets, seconds=0.2)


SMALL_ARRAY_ROWS = [
    f"{name}, {dtype}"
    for dtype in ("float32", "float64")
    for name in ("particles_to_grid", "grid_to_particles", "render")
]


def small_arrays() -> Table:
    """The examples that use small arrays, beside the same in scalars and their own source under njit."""
    rows = SMALL_ARRAY_ROWS
    on_cpu = Ratio("arrays / scalars", ("arrays",), "scalars", rows)
    njit = Ratio("njit / arrays", ("njit",), "arrays", [row for row in rows if row.endswith("64")])
    on_gpu = Ratio("arrays / scalars on CUDA", ("arrays-cuda",), "scalars-cuda", rows)
    host = {"arrays": "small arrays", "scalars": "scalars", "njit": "njit"}
    device = {"arrays-cuda": "small arrays", "scalars-cuda": "scalars"}
    grids = [Grid(rows, host, [on_cpu, njit]), Grid(rows, device, [on_gpu])]
    targets = [Target(on_cpu, at_most=1.1), Target(njit, at_least=5), Target(on_gpu, at_most=1.1)]
    return Table("small_arrays", [list(host), list(device)], grids, targets, seconds=0.2)


TABLES = {
    "applications": applications,
    "applications-cuda": applications_on_cuda,
    "small-arrays": small_arrays,
    "cpu": cpu,
    "opencl": opencl,
    "opencl-gpu": opencl_on_gpu,
    "cuda": cuda,
    "launch": launch,
    "arguments": arguments,
    "operations": operations,
    "dialect": dialect,
    "library": library,
    "scaling": scaling,
    "compile": first_launch,
    "growth": growth,
    "algorithms": algorithms,
    "matmul": matmul,
    "derivatives": gradients,
    "debug": debug,
}
