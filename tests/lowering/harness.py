"""Runs one item of the front end's LLVM text directly, with no analysis or target in between."""

import ctypes
import ctypes.util
import inspect
import re

import numpy as np
from llvmlite import binding

from numba_ka.ir.program import ENTRY_NAME
from numba_ka.language.markers import markers
from numba_ka.lowering.translate import translate
from numba_ka.specialization import (
    ArraySpec,
    Options,
    ScalarSpec,
    Specialization,
    StaticSpec,
    Traits,
    TupleSpec,
    argument_parameters,
)

binding.initialize_native_target()
binding.initialize_native_asmprinter()
binding.load_library_permanently(ctypes.util.find_library("m"))

_CALL = re.compile(r'^(\s*(?:%\S+ = )?)call (\w+) (?:\(\.\.\.\) )?@"ka\.([\w.]+)"\((.*)\)(, !dbg.*)?$', re.M)
_C_TYPES = {"ptr": ctypes.c_void_p, "float": ctypes.c_float, "double": ctypes.c_double}
_MOST_WORDS = 4096


def _spec(value, marker=None):
    if marker == "Static" or value is None or callable(value):
        return StaticSpec(value, id(value))
    if isinstance(value, tuple):
        return TupleSpec(tuple(_spec(item, marker) for item in value), type(value))
    if isinstance(value, np.ndarray):
        layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
        offsets = (value.ctypes.data, *value.strides, 16)
        alignment = min(offset & -offset for offset in offsets if offset)
        return ArraySpec(value.dtype, value.ndim, layout, False, alignment, marker == "Const")
    return ScalarSpec(np.asarray(value).dtype, weak=type(value) in (float, complex))


def specialize(function, *args, groupsize=(1,), traits=None, **options):
    names = inspect.signature(function).parameters
    specs = tuple(_spec(value, markers(function).get(name)) for name, value in zip(names, args, strict=True))
    signs = (0,) * len(groupsize)
    return Specialization(specs, groupsize, signs, True, True, False, Options(**options), traits or Traits())


def compile_kernel(function, *args, **settings):
    module = translate(function, specialize(function, *args, **settings))
    binding.parse_assembly(module.llvm).verify()
    return module


class _Primitives:
    """Plain LLVM in place of each primitive, for a launch of a single item."""

    def __init__(self):
        self.declarations = {
            "declare void @longjmp(ptr, i32)",
            "declare i32 @_setjmp(ptr) returns_twice",
            "@resume = global [128 x i64] zeroinitializer",
            f"@words = global [{_MOST_WORDS} x i64] zeroinitializer",
            "@count = global i64 0",
            "define void @put(i64 %w) { %n = load i64, ptr @count  %p = getelementptr i64, ptr @words, "
            "i64 %n  store i64 %w, ptr %p  %m = add i64 %n, 1  store i64 %m, ptr @count  ret void }",
        }

    def __call__(self, match):
        target, result, full_name, operands, position = (text or "" for text in match.groups())
        name, variant, *_ = [*full_name.split("."), ""]
        if name == "math":
            symbol = variant + "f" * (result == "float")
            self.declarations.add(
                f"declare {result} @{symbol}({', '.join([result] * len(operands.split(',')))})"
            )
            return f"{target}call {result} @{symbol}({operands})"
        if name in ("shared", "private", "fresh"):
            memory = f"@memory{len(self.declarations)}"
            self.declarations.add(f"{memory} = global [1024 x i64] zeroinitializer, align 16")
            return f"{target}getelementptr i8, ptr {memory}, i64 0"
        if name == "report":
            return "\n".join(f"call void @put({word}){position}" for word in operands.split(", "))
        if name == "exit":
            return "call void @longjmp(ptr @resume, i32 1)"
        if result == "void":
            return ""
        return f"{target}add i64 0, {int(name in ('ndrange', 'num_groups', 'running_count'))}"


def _word(parameter, args):
    value = args
    for position in parameter.path:
        value = value[position]
    match parameter.role:
        case "data":
            return value.ctypes.data
        case "shape" | "stride":
            return (value.shape if parameter.role == "shape" else value.strides)[parameter.axis]
        case "real" | "imag":
            return getattr(value, parameter.role)
    return float(value) if parameter.type in _C_TYPES else int(value)


def run(function, *args, **settings):
    """Run the kernel's only item. Returns what it printed, and raises what it raised."""
    specialization = specialize(function, *args, **settings)
    module = translate(function, specialization)
    parameters = argument_parameters(specialization.arguments)
    formals = ", ".join(f"{parameter.type} %a{n}" for n, parameter in enumerate(parameters))
    primitives = _Primitives()
    text = _CALL.sub(primitives, module.llvm) + "\n".join(["", *primitives.declarations])
    text += f"""
        define void @start({formals}) {{
            %again = call i32 @_setjmp(ptr @resume)
            %first = icmp eq i32 %again, 0
            br i1 %first, label %go, label %done
        go: call void @{ENTRY_NAME}({formals})
            br label %done
        done: ret void
        }}"""
    parsed = binding.parse_assembly(text)
    parsed.verify()
    machine = binding.Target.from_default_triple().create_target_machine(opt=0, jit=True)
    with binding.create_mcjit_compiler(parsed, machine) as engine:
        engine.finalize_object()
        prototype = ctypes.CFUNCTYPE(None, *(_C_TYPES.get(p.type, ctypes.c_int64) for p in parameters))
        prototype(engine.get_function_address("start"))(*(_word(p, args) for p in parameters))
        count = ctypes.c_int64.from_address(engine.get_global_value_address("count")).value
        words = list((ctypes.c_int64 * count).from_address(engine.get_global_value_address("words")))
    printed = ""
    while words:
        site = module.sites[words[0]]
        given, words = words[1 : 1 + site.words], words[1 + site.words :]
        if site.fatal:
            raise site.exception(given, module.name, ())
        printed += site.text(given)
    return printed


def apply(function, *columns, dtype=None, **settings):
    """`function` of each row of `columns`, computed in a kernel."""

    def kernel(out, arrays):
        for row in range(len(out)):
            if len(arrays) == 1:
                out[row] = function(arrays[0][row])
            else:
                out[row] = function(arrays[0][row], arrays[1][row])

    out = np.zeros(len(columns[0]), dtype or columns[0].dtype)
    run(kernel, out, columns, **settings)
    return out


def type_name(function, *args, **settings):
    """The type that `function` returns for these arguments, as the typed listing names it."""

    def kernel(values):
        function(*values)

    listing = compile_kernel(kernel, args, **settings).typed
    return re.search(rf"^{function.__name__}\(.*\) -> (.*?)(?: = .*)?$", listing, re.M)[1]
