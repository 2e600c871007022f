"""Declares operators under `torch.ops.sorus`, and what their kernels share."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .._errors import Error, SorusValueError

Context = Any
Gradients = tuple[Tensor | None, ...]

_LIBRARY = torch.library.Library("sorus", "DEF")


def define(
    schema: str,
    kernel: Callable[..., Any],
    fake: Callable[..., Any],
    save: Callable[..., None] | None = None,
    backward: Callable[..., Gradients] | None = None,
) -> Any:
    """A new operator. `fake` gives results of the right shapes and types, and computes nothing.

    Real results come before indices, since `torch.library.opcheck` adds them all to the first.

    `save(context, result, *arguments)` keeps what `backward(context, *grads)` needs. That returns the
    gradients of the leading arguments. Without it, differentiating the operator raises.
    """
    name = _LIBRARY.define(schema)
    operator = getattr(torch.ops.sorus, name).default

    def forward(context: Context, *arguments: object) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = operator(*arguments)
        # Otherwise each index result would be given a gradient of zeros.
        context.set_materialize_grads(False)
        if save:
            save(context, result, *arguments)
        return result

    def differentiate(context: Context, *grads: Tensor | None) -> Gradients:
        if backward is None:
            raise Error(
                f"sorus::{name} has no derivative, so second derivatives through it are not supported"
            )
        gradients = () if all(grad is None for grad in grads) else backward(context, *grads)
        return gradients + (None,) * (len(context.needs_input_grad) - len(gradients))

    def checked_fake(*arguments: object) -> Any:
        # One meta tensor brings a call here, and a result on another device would be uninitialised memory.
        devices = {str(each.device) for each in arguments if isinstance(each, Tensor)}
        if len(devices) > 1:
            raise SorusValueError(
                f"sorus::{name}: expected one device, found {' and '.join(sorted(devices))}"
            )
        return fake(*arguments)

    # torch.library.register_autograd costs more a call, and drops forward-mode tangents without a word.
    methods = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    function: Any = type(f"Sorus{name.title().replace('_', '')}", (torch.autograd.Function,), methods)
    # After a graph break, torch.compile would otherwise try to trace the kernel.
    _LIBRARY.impl(name, torch.compiler.disable(function.apply), "Autograd")
    _LIBRARY.impl(name, torch.compiler.disable(kernel), "CompositeExplicitAutograd")
    torch.library.register_fake(operator, checked_fake, lib=_LIBRARY)
    return operator


def as_mask(flags: Sequence[bool]) -> int:
    """A bit for each flag: an operator takes an integer much sooner than a list."""
    return sum(1 << index for index, flag in enumerate(flags) if flag)


@cache
def names_in(mask: int, names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for index, name in enumerate(names) if mask >> index & 1)


def fake_gradients(needs: int, *arguments: Tensor | None) -> Gradients:
    return tuple(
        argument.new_empty(argument.shape) if argument is not None and needs >> index & 1 else None
        for index, argument in enumerate(arguments)
    )


def _needs_cast(data: Any, *others: Any) -> bool:
    """What is no tensor is left for the operator to refuse by name."""
    if not (isinstance(data, Tensor) and torch.is_autocast_enabled("cuda" if data.is_cuda else "cpu")):
        return False
    return any(isinstance(each, Tensor) and each.dtype != data.dtype for each in others)


def _widened(*tensors: Any) -> tuple[Any, ...]:
    halves = (torch.float16, torch.bfloat16)
    return tuple(
        each.float() if isinstance(each, Tensor) and each.dtype in halves else each for each in tensors
    )


def fitted(data: Tensor, *parameters: Any) -> tuple[Any, ...]:
    """Under autocast, parameters in a type that the kernels take beside `data`, which keeps its own."""
    return _widened(*parameters) if _needs_cast(data, *parameters) else parameters


def alike(a: Tensor, b: Tensor) -> tuple[Any, ...]:
    """Under autocast, two operands in one type."""
    return _widened(a, b) if _needs_cast(a, b) else (a, b)
