"""The algebra of `sorus.sparse`, with gradients for the values.

A function that returns a Coo waits for the GPU once, and cannot be captured in a CUDA graph. `to_dense` and
`gather` wait to check their indices, except while they are captured.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import sparse as plain
from .._coo import Coo
from .._errors import SorusTypeError
from .._sparse import alpha_parts, refuse
from ..sparse import to_torch
from ._operator import Context, Gradients, alike, define

__all__ = ["Coo", "add", "coalesce", "from_torch", "gather", "multiply", "to_dense", "to_torch"]

# Values, and then indices.
Entries = tuple[Tensor, Tensor]

# Places among the arguments of an operator on two operands.
_A_VALUES, _B_VALUES = 1, 5


# An operator takes a Coo as these four arguments.
def _declared(name: str) -> str:
    return f"Tensor {name}_indices, Tensor {name}_values, SymInt[] {name}_shape, bool {name}_coalesced"


def _parts(a: Coo) -> tuple[Any, ...]:
    return a.indices, a.values, a.shape, a.coalesced


def _unpacked(arguments: Sequence[Any], operands: int) -> tuple[Any, ...]:
    """An operator's arguments, with a Coo for each leading group of four."""
    coos = (Coo(*arguments[start : start + 4]) for start in range(0, 4 * operands, 4))
    return *coos, *arguments[4 * operands :]


def _is_captured(tensor: Tensor) -> bool:
    return bool(tensor.is_cuda and torch.cuda.is_current_stream_capturing())


def _fake_entries(indices: Tensor, values: Tensor, index_dtype: torch.dtype) -> Entries:
    count = torch.library.get_ctx().new_dynamic_size()
    return (
        values.new_empty((count, *values.shape[1:])),
        indices.new_empty((indices.shape[0], count), dtype=index_dtype),
    )


def _fake_of_pair(*arguments: Any) -> Entries:
    a, b, *_ = _unpacked(arguments, 2)
    return _fake_entries(a.indices, a.values, torch.promote_types(a.indices.dtype, b.indices.dtype))


# With `is_checked`, the indices have passed a check already, so that a backward pass need not wait.
def _gather_kernel(source: Tensor, indices: Tensor, is_checked: bool) -> Tensor:
    return plain.gather(source, indices, deferred=is_checked or _is_captured(source))


def _gather_fake(source: Tensor, indices: Tensor, is_checked: bool) -> Tensor:
    return source.new_empty((indices.shape[1], *source.shape[int(indices.shape[0]) :]))


def _gather_save(context: Context, values: Tensor, source: Tensor, indices: Tensor, _: bool) -> None:
    context.shape = source.shape
    context.save_for_backward(indices)


def _gather_backward(context: Context, grad: Tensor) -> Gradients:
    return (_to_dense(*context.saved_tensors, grad, context.shape, False, True),)


_gather = define(
    "sparse_gather(Tensor source, Tensor indices, bool is_checked) -> Tensor",
    _gather_kernel,
    _gather_fake,
    _gather_save,
    _gather_backward,
)


def _to_dense_kernel(*arguments: Any) -> Tensor:
    a, is_checked = _unpacked(arguments, 1)
    return plain.to_dense(a, deferred=is_checked or _is_captured(a.indices))


def _to_dense_fake(indices: Tensor, values: Tensor, shape: Sequence[int], *_: bool) -> Tensor:
    return values.new_empty(shape)


def _to_dense_save(context: Context, dense: Tensor, indices: Tensor, *_: object) -> None:
    context.save_for_backward(indices)


def _to_dense_backward(context: Context, grad: Tensor) -> Gradients:
    return None, _gather(grad, *context.saved_tensors, True)


_to_dense = define(
    f"sparse_to_dense({_declared('a')}, bool is_checked) -> Tensor",
    _to_dense_kernel,
    _to_dense_fake,
    _to_dense_save,
    _to_dense_backward,
)


def _look_up_kernel(*arguments: Any) -> Tensor:
    source, indices, is_checked = _unpacked(arguments, 1)
    return plain.gather(source, indices, deferred=is_checked or _is_captured(indices))


def _look_up_fake(*arguments: Any) -> Tensor:
    source, indices, _ = _unpacked(arguments, 1)
    return source.values.new_empty((indices.shape[1], *source.values.shape[1:]))


def _look_up_save(context: Context, values: Tensor, *arguments: Any) -> None:
    source, indices, _ = _unpacked(arguments, 1)
    context.shape = source.shape
    context.save_for_backward(source.indices, indices)


def _look_up_backward(context: Context, grad: Tensor) -> Gradients:
    source_indices, indices = context.saved_tensors
    return None, _look_up(indices, grad, context.shape, False, source_indices, True)


_look_up = define(
    f"sparse_gather_coo({_declared('source')}, Tensor indices, bool is_checked) -> Tensor",
    _look_up_kernel,
    _look_up_fake,
    _look_up_save,
    _look_up_backward,
)


def _spread(cells: Tensor, grad: Tensor, shape: Sequence[int], indices: Tensor) -> Tensor:
    """The gradient of a result with these `cells`, at each entry of an operand."""
    return _look_up(cells, grad, shape, True, indices, True)


def _coalesce_kernel(*arguments: Any) -> Entries:
    a, drop_zeros = _unpacked(arguments, 1)
    result = plain.coalesce(a, drop_zeros=drop_zeros)
    return result.values, result.indices


def _coalesce_fake(indices: Tensor, values: Tensor, *_: object) -> Entries:
    return _fake_entries(indices, values, indices.dtype)


def _coalesce_save(context: Context, result: Entries, *arguments: Any) -> None:
    a, _ = _unpacked(arguments, 1)
    context.shape = a.shape
    context.save_for_backward(result[1], a.indices)


def _coalesce_backward(context: Context, grad: Tensor, _: None) -> Gradients:
    cells, indices = context.saved_tensors
    return None, _spread(cells, grad, context.shape, indices)


_coalesce = define(
    f"sparse_coalesce({_declared('a')}, bool drop_zeros) -> (Tensor, Tensor)",
    _coalesce_kernel,
    _coalesce_fake,
    _coalesce_save,
    _coalesce_backward,
)


def _add_kernel(*arguments: Any) -> Entries:
    a, b, alpha, drop_zeros = _unpacked(arguments, 2)
    result = plain.add(a, b, alpha=alpha, drop_zeros=drop_zeros)
    return result.values, result.indices


def _add_save(context: Context, result: Entries, *arguments: Any) -> None:
    a, b, alpha, _ = _unpacked(arguments, 2)
    context.shape, context.alpha = a.shape, alpha
    context.save_for_backward(result[1], a.indices, b.indices)


def _add_backward(context: Context, grad: Tensor, _: None) -> Gradients:
    cells, a_indices, b_indices = context.saved_tensors
    alpha = context.alpha.conjugate() if isinstance(context.alpha, complex) else context.alpha
    of_a = _spread(cells, grad, context.shape, a_indices) if context.needs_input_grad[_A_VALUES] else None
    of_b = (
        alpha * _spread(cells, grad, context.shape, b_indices)
        if context.needs_input_grad[_B_VALUES]
        else None
    )
    return None, of_a, None, None, None, of_b


_add = define(
    f"sparse_add({_declared('a')}, {_declared('b')}, Scalar alpha, bool drop_zeros) -> (Tensor, Tensor)",
    _add_kernel,
    _fake_of_pair,
    _add_save,
    _add_backward,
)


def _multiply_kernel(*arguments: Any) -> Entries:
    result = plain.multiply(*_unpacked(arguments, 2))
    return result.values, result.indices


def _multiply_save(context: Context, result: Entries, *arguments: Any) -> None:
    a, b = _unpacked(arguments, 2)
    context.shape, context.claims = a.shape, (a.coalesced, b.coalesced)
    context.save_for_backward(result[1], a.indices, a.values, b.indices, b.values)


def _multiply_backward(context: Context, grad: Tensor, _: None) -> Gradients:
    cells, a_indices, a_values, b_indices, b_values = context.saved_tensors
    a_claim, b_claim = context.claims

    def of(indices: Tensor, other_indices: Tensor, other_values: Tensor, other_claim: bool) -> Tensor:
        factors = _look_up(other_indices, other_values, context.shape, other_claim, cells, True)
        return _spread(cells, grad * factors.conj(), context.shape, indices)

    of_a = of(a_indices, b_indices, b_values, b_claim) if context.needs_input_grad[_A_VALUES] else None
    of_b = of(b_indices, a_indices, a_values, a_claim) if context.needs_input_grad[_B_VALUES] else None
    return None, of_a, None, None, None, of_b


_multiply = define(
    f"sparse_multiply({_declared('a')}, {_declared('b')}) -> (Tensor, Tensor)",
    _multiply_kernel,
    _fake_of_pair,
    _multiply_save,
    _multiply_backward,
)


def _pair(name: str, a: Coo, b: Coo) -> tuple[Any, ...]:
    if not (isinstance(a, Coo) and isinstance(b, Coo)):
        refuse(name, a=a, b=b)
    a_values, b_values = alike(a.values, b.values)
    return a.indices, a_values, a.shape, a.coalesced, b.indices, b_values, b.shape, b.coalesced


def coalesce(a: Coo, *, drop_zeros: bool = False) -> Coo:
    """`sorus.sparse.coalesce`. An entry that `drop_zeros` removes gets a gradient of zero."""
    if not isinstance(a, Coo):
        refuse("coalesce", a=a)
    values, indices = _coalesce(*_parts(a), drop_zeros)
    return Coo(indices, values, a.shape, True)


def add(a: Coo, b: Coo, *, alpha: complex = 1, drop_zeros: bool = False) -> Coo:
    """`sorus.sparse.add`: `a + alpha * b`, on the union of their cells. `alpha` is a number, not a tensor."""
    if isinstance(alpha, Tensor):  # which the operator would read without its gradient
        raise SorusTypeError("sparse.add: alpha: expected a number, found a tensor; scale b.values by it")
    if not isinstance(alpha, int | float):
        # The operator takes none of NumPy's numbers, and a complex one would make real gradients complex.
        real, imaginary = alpha_parts("add", alpha)
        alpha = complex(real, imaginary) if imaginary else real
    values, indices = _add(*_pair("add", a, b), alpha, drop_zeros)
    return Coo(indices, values, a.shape, True)


def multiply(a: Coo, b: Coo) -> Coo:
    """`sorus.sparse.multiply`: `a * b`, on the intersection of their cells."""
    values, indices = _multiply(*_pair("multiply", a, b))
    return Coo(indices, values, a.shape, True)


def to_dense(a: Coo) -> Tensor:
    """`sorus.sparse.to_dense`."""
    if not isinstance(a, Coo):
        refuse("to_dense", a=a)
    return _to_dense(*_parts(a), False)


def gather(source: Tensor | Coo, indices: Tensor) -> Tensor:
    """`sorus.sparse.gather`: the values of a dense or COO source at `indices`."""
    if isinstance(source, Coo):
        return _look_up(*_parts(source), indices, False)
    return _gather(source, indices, False)


def from_torch(tensor: Tensor) -> Coo:
    """`sorus.sparse.from_torch`, but the values carry gradients back to a tensor that requires them."""
    if not (isinstance(tensor, Tensor) and tensor.requires_grad and tensor.layout != torch.strided):
        return plain.from_torch(tensor)
    # PyTorch differentiates the values of a coalesced tensor alone.
    coo = tensor.to_sparse_coo().coalesce()
    return Coo(coo.indices(), coo.values(), coo.shape, True)
