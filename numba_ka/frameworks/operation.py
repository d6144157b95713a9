"""The operation object."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numba_ka.errors import KernelError, LaunchError
from numba_ka.frameworks import sizes
from numba_ka.frameworks.inputs import Call, Inputs
from numba_ka.frameworks.parameters import Callback, Keywords, Parameters
from numba_ka.frameworks.plans import handle_for, plan_for
from numba_ka.interface.geometry import parse_groupsize
from numba_ka.interface.signature import Signature
from numba_ka.interface.torch_compile import untraced
from numba_ka.pickling import Wrapper
from numba_ka.runtime.kernel import GroupSize, Kernel, NDRange
from numba_ka.runtime.methods import KernelMethod
from numba_ka.source import caller

Outputs = Callable[..., dict[str, tuple[Any, Any]]]


class Operation(Wrapper):
    """A kernel as a pure function. `ka.op` makes one."""

    def __init__(
        self, kernel: Kernel, outputs: Outputs, ndrange: Callable[..., NDRange], groupsize: GroupSize | None
    ) -> None:
        self.kernel, self._handle = kernel, handle_for(kernel)
        self._outputs = Callback("outputs", outputs, sizes.OUTPUTS_EXAMPLE)
        self._ndrange = Callback("ndrange", ndrange, "lambda x: x.shape")
        self._groupsize = None if groupsize is None else parse_groupsize(groupsize)
        self._parameters = Parameters(kernel.py_func)
        self._markers = dict(zip(self._parameters.names, Signature(kernel.py_func).markers, strict=True))
        self.__name__, self.__doc__ = kernel.__name__, kernel.__doc__
        self.__qualname__ = kernel.py_func.__qualname__

    def __repr__(self) -> str:
        return f"<ka.op of {self.__qualname__}>"

    def _constructor_arguments(self) -> tuple[Any, ...]:
        return self.kernel, self._outputs.function, self._ndrange.function, self._groupsize

    def __deepcopy__(self, memo: object) -> Operation:
        return self

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """The outputs for these inputs: one array, or a tuple in the order that `outputs` gave."""
        try:
            call = self._describe(args, keywords)
            if call.framework == "torch":
                from numba_ka.frameworks import torch_ops

                results: Sequence[Any] = torch_ops.run(call)
            elif call.framework == "JAX":
                from numba_ka.frameworks import jax_ops

                results = jax_ops.run(call)
            else:
                results = _on_numpy(call)
        except KernelError as error:
            _attribute(error, self.__name__)
            raise
        return results[0] if len(results) == 1 else tuple(results)

    def as_torch(self, /, *args: Any, **keywords: Any) -> tuple[Any, tuple[Any, ...]]:
        """The torch operator behind this call, and its arguments, as `torch.library.opcheck` takes them."""
        from numba_ka.frameworks import torch_launch, torch_ops

        call = self._describe(args, keywords)
        if call.framework != "torch":
            raise LaunchError("as_torch takes torch tensors", kernel=self.__name__, location=caller())
        return torch_launch.LAUNCH, torch_ops.operands(call)

    def _describe(self, args: tuple[Any, ...], keywords: Keywords) -> Call:
        outputs, given, in_order = self._bind(args, keywords)
        inputs, places = Inputs(), list(outputs)
        for name, marker in self._markers.items():
            if name in outputs:
                inputs.pattern += ("output", places.index(name))
                continue
            before = len(inputs.arrays)
            inputs.add(given[name], name)
            if marker == "Static" and len(inputs.arrays) > before:
                raise LaunchError(
                    f"input {name!r} is ka.Static, but got an array; pass a constant, and under jax.jit "
                    "name it in static_argnums"
                )
        framework = inputs.framework()
        integers: list[Any] = []
        forms = sizes.add_outputs(outputs, integers)
        ranges = sizes.add_ndrange(self._ndrange.ask(in_order, args, keywords), integers)
        recipe = [self._handle, self._groupsize, ranges, len(outputs), *forms, *inputs.pattern]
        return Call(framework, recipe, inputs, integers)

    def _bind(self, args: tuple[Any, ...], keywords: Keywords) -> tuple[Keywords, Keywords, tuple[Any, ...]]:
        """Only `outputs` can say which parameters are inputs, but it needs those: so guess, then check."""
        parameters, guess = self._parameters, args
        if keywords or len(args) < self._outputs.positional:
            parameters.check_keywords(keywords)
            guess = parameters.likely_order(args, keywords, self._outputs.positional)
        try:
            outputs = self._outputs.ask(guess, args, keywords)
        except AttributeError:  # perhaps from an input that no operation takes, which has a clearer error
            for position, value in enumerate(guess):
                Inputs().add(value, f"#{position + 1}")
            raise
        sizes.check_names(outputs, parameters)
        given = parameters.bind(outputs, args, keywords)
        in_order = parameters.in_order(given)
        if len(given) > len(args) + len(keywords) and self._outputs.takes(in_order):
            names, outputs = list(outputs), self._outputs.function(*in_order)
            sizes.check_names(outputs, parameters)
            if list(outputs) != names:
                raise LaunchError("outputs= must name the same parameters for all inputs")
        return outputs, given, in_order


@untraced
def _on_numpy(call: Call) -> list[Any]:
    _, recipe, inputs, integers = call
    plan = plan_for(*recipe)
    outputs = [np.zeros(*form) for form in plan.output_forms(integers)]
    plan.launch(inputs.arrays + outputs, (), inputs.numbers, integers)
    return outputs


def _attribute(error: KernelError, kernel: str) -> None:
    if error.kernel is None:
        error.kernel, error.location = kernel, error.location or caller()


@untraced
def op(
    kernel: Kernel, *, outputs: Outputs, ndrange: Callable[..., NDRange], groupsize: GroupSize | None = None
) -> Operation:
    """A pure function of the kernel's other parameters, for NumPy, torch and JAX arrays, with derivatives.

    outputs: called with the inputs, it returns {parameter: (shape, dtype)}. Those arrays start as zeros,
        and are returned in the inputs' framework: one, or a tuple.
    ndrange: called with the inputs, it returns the launch's ndrange.
    groupsize: overrides the decorator's.
    """
    if not isinstance(kernel, Kernel):
        remedy = "; pass the class's kernel, and its instance as an input" * isinstance(kernel, KernelMethod)
        raise LaunchError(
            f"ka.op takes a @ka.kernel, not a {type(kernel).__name__}{remedy}", location=caller()
        )
    try:
        return Operation(kernel, outputs, ndrange, groupsize)
    except KernelError as error:
        _attribute(error, kernel.__name__)
        raise
