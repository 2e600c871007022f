"""Runs an operation on arrays.

`run` is the shim's. It serves ordinary arrays of one framework by itself, and leaves the rest to
`_run_with_care`: mixtures, views that must be resolved first, arrays to refuse, and a type's first call.
"""

from collections.abc import Callable, Sequence

from . import _frameworks  # noqa: F401 (defining the frameworks is what makes them known)
from ._abi import SorusOperation
from ._errors import raise_error, text
from ._framework import HOOKS_BY_TYPE, Array, Capsule, Loan, framework_of, on_stream
from ._library import builtin
from ._tensor import Tensor

_run_exported = builtin("run_exported", raise_error)


def _capsules(loans: Sequence[Loan | None]) -> tuple[Capsule | None, ...]:
    return tuple(loan and loan.capsule for loan in loans)


def _run_with_care(
    address: int,
    options: tuple[object, ...] | None,
    needs: int,
    deferred: bool,
    outputs: tuple[Array | None, ...] | None,
    *inputs: Array | None,
) -> tuple[Array | None, ...]:
    operation = SorusOperation.from_address(address)

    def borrow(arrays: Sequence[Array | None], *, is_output: bool) -> list[Loan | None]:
        role, declared = ("output", operation.outputs) if is_output else ("input", operation.inputs)
        prefix = f"{text(operation.name)}: {role} "
        return [
            None if array is None else Loan(prefix + text(declared[i].name), array, is_output=is_output)
            for i, array in enumerate(arrays)
        ]

    outputs = outputs or ()
    read, written = borrow(inputs, is_output=False), borrow(outputs, is_output=True)
    loans = [loan for loan in read + written if loan]
    leader = loans[0].framework if loans else framework_of(Tensor)
    for index, loan in enumerate(written):
        if loan and loan.framework.hooks.mark_written and (not needs or needs >> index & 1):
            loan.framework.hooks.mark_written(outputs[index])
    with on_stream(loans, leader) as stream:
        results = list(
            _run_exported(
                leader.hooks, stream, address, options, needs, deferred, _capsules(written), *_capsules(read)
            )
        )
    for index, given in enumerate(outputs):
        if given is not None and results[index] is not None:
            results[index] = given
    return tuple(results)


# run(address, options, needs, deferred, outputs, *inputs): see call.c in the shim.
run: Callable[..., tuple[Array, ...]] = builtin("run", raise_error, HOOKS_BY_TYPE, _run_with_care)
