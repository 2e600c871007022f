"""Operations as their plugins declare them, and calls by name."""

import itertools
import numbers
import operator
import os
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from ctypes import c_void_p
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any

from . import _abi
from ._dispatch import run
from ._errors import SorusTypeError, SorusValueError, checked, text
from ._framework import Array
from ._library import library

_OPTION_KINDS = ("bool", "int", "real", "choice", "ints")
_DEVICE_TYPES = {_abi.CPU: "cpu", _abi.CUDA: "cuda"}


@dataclass(frozen=True)
class Argument:
    """An input or an output. An optional output is computed only if `needs` or `out` names it."""

    name: str
    optional: bool


def _integer(value: Any) -> int:
    integer = operator.index(value)
    if not -(2**63) <= integer < 2**63:
        raise ValueError
    return integer


@dataclass(frozen=True)
class Option:
    """A keyword of an operation. `kind` is "bool", "int", "real", "choice" or "ints"."""

    name: str
    kind: str
    default: bool | int | float | str | tuple[int, ...]
    choices: tuple[str, ...]

    def _encode(self, value: Any) -> object:
        """The value as the shim takes it. Raises TypeError, ValueError or OverflowError."""
        if self.kind == "bool":
            return (False, True).index(value if isinstance(value, int) else _numpy_bool(value))
        if self.kind == "real":
            if not isinstance(value, numbers.Real):
                raise TypeError
            return float(value)
        if self.kind == "choice":
            return self.choices.index(value)
        if self.kind == "int":
            return _integer(value)
        integers = tuple(map(_integer, itertools.islice(value, _abi.SORUS_MAX_AXES + 1)))
        if len(integers) > _abi.SORUS_MAX_AXES:
            raise ValueError
        return integers

    def _expectation(self) -> str:
        return {
            "bool": "True or False",
            "int": "a 64-bit integer",
            "real": "a real number",
            "choice": f"one of {', '.join(map(repr, self.choices))}",
            "ints": f"at most {_abi.SORUS_MAX_AXES} 64-bit integers",
        }[self.kind]


def _numpy_bool(value: Any) -> bool:
    if getattr(value, "dtype", None) != "bool":
        raise TypeError
    return bool(value)


@cache
def _results_type(names: tuple[str, ...]) -> Any:
    def reduce(results: tuple[Array | None, ...]) -> tuple[object, ...]:
        """Pickle could not find the class by its name."""
        return _unpickled_results, (names, *results)

    base = namedtuple("Results", names, rename=True)  # type: ignore[misc]
    return type("Results", (base,), {"__slots__": (), "__reduce__": reduce})


def _unpickled_results(names: tuple[str, ...], *arrays: Array | None) -> Any:
    return _results_type(names)(*arrays)


@dataclass(frozen=True)
class Operation:
    """What an operation declares. Call it with `sorus.call(operation.name, ...)`."""

    name: str
    summary: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    options: tuple[Option, ...]
    devices: tuple[str, ...]
    checks_indices: bool
    address: int = field(repr=False)

    @cached_property
    def _output_index(self) -> dict[str, int]:
        return {output.name: index for index, output in enumerate(self.outputs)}

    @cached_property
    def _results(self) -> Any:
        return _results_type(tuple(self._output_index))

    def _find_output(self, keyword: str, name: str) -> int:
        if not isinstance(name, str) or name not in self._output_index:
            expected = ", ".join(map(repr, self._output_index))
            raise SorusValueError(f"{self.name}: {keyword}: expected names among {expected}, found {name!r}")
        return self._output_index[name]

    def encode_needs(self, needs: Iterable[str]) -> int:
        """SorusCall.needs for a collection of output names."""
        mask = 0
        for name in (needs,) if isinstance(needs, str) or not hasattr(needs, "__iter__") else needs:
            mask |= 1 << self._find_output("needs", name)  # type: ignore[arg-type]
        return mask or _abi.SORUS_NEEDS_NOTHING

    def encode_outputs(self, out: Any) -> tuple[Array | None, ...]:
        """The outputs in declared order, from a mapping by name, a sequence, or the first alone."""
        if isinstance(out, Mapping):
            given = {self._find_output("out", name): array for name, array in out.items()}
            return tuple(map(given.get, range(len(self.outputs))))
        outputs = tuple(out) if isinstance(out, tuple | list) else (out,)
        if len(outputs) > len(self.outputs):
            raise SorusTypeError(
                f"{self.name}: out: expected at most {len(self.outputs)} arrays, found {len(outputs)}"
            )
        return outputs

    def encode_gradients(self, out: Any, result_type: type) -> tuple[Array | None, ...]:
        """The same, from a mapping by name or from the dataclass that a backward pass returns."""
        if isinstance(out, result_type):
            named = ((each.name, getattr(out, each.name)) for each in fields(result_type))
            out = {name: array for name, array in named if array is not None}
        elif not isinstance(out, Mapping):
            found = type(out).__name__
            raise SorusTypeError(f"{self.name}: out: expected Gradients or a dict by name, found {found}")
        return self.encode_outputs(out)

    def encode_options(self, values: Iterable[object]) -> tuple[object, ...]:
        """The leading options as the shim takes them, from their values in declared order."""
        return tuple(map(self._encode_option, self.options, values))

    def take_options(self, keywords: dict[str, object]) -> tuple[object, ...]:
        """The same, from values by name, which it removes."""
        values: list[object] = [None] * len(self.options)
        for index, option in enumerate(self.options):
            if option.name in keywords:
                values[index] = self._encode_option(option, keywords.pop(option.name))
        return tuple(values)

    def _encode_option(self, option: Option, value: object) -> object:
        try:
            return None if value is None else option._encode(value)
        except (TypeError, ValueError, OverflowError) as error:
            exception = SorusTypeError if isinstance(error, TypeError) else SorusValueError
            message = f"{self.name}: option {option.name}: expected {option._expectation()}, found {value!r}"
            raise exception(message) from None


def _arguments(declared: Iterable[_abi.SorusArgument]) -> tuple[Argument, ...]:
    return tuple(Argument(text(each.name), bool(each.flags & _abi.SORUS_OPTIONAL)) for each in declared)


def _option(declared: _abi.SorusOption) -> Option:
    kind, value = _OPTION_KINDS[declared.kind], declared.default_value
    choices = tuple(map(text, declared.choices[: declared.choice_count]))
    default = value.integer
    if kind == "bool":
        default = bool(value.integer)
    elif kind == "real":
        default = value.real
    elif kind == "choice":
        default = choices[value.integer]
    elif kind == "ints":
        default = tuple(value.list[: value.integer])
    return Option(text(declared.name), kind, default, choices)


@cache
def _describe(address: int) -> Operation:
    declared = _abi.SorusOperation.from_address(address)
    return Operation(
        name=text(declared.name),
        summary=text(declared.summary),
        inputs=_arguments(declared.inputs[: declared.input_count]),
        outputs=_arguments(declared.outputs[: declared.output_count]),
        options=tuple(map(_option, declared.options[: declared.option_count])),
        devices=tuple(
            _DEVICE_TYPES.get(each, str(each)) for each in declared.device_types[: declared.device_count]
        ),
        checks_indices=bool(declared.flags & _abi.SORUS_CHECKS_INDICES),
        address=address,
    )


def _c_string(label: str, value: bytes) -> bytes:
    if b"\0" in value:
        raise SorusValueError(f"{label}: expected no null character, found {value!r}")
    return value


@cache
def find(name: str) -> Operation:
    address = c_void_p()
    checked(library.sorus_find, _c_string("name", name.encode(errors="replace")), address)
    return _describe(address.value)


def _listed(entry_at: Callable[[int], Any]) -> Iterable[Any]:
    return itertools.takewhile(bool, map(entry_at, itertools.count()))


def operations() -> dict[str, Operation]:
    """The operations of every loaded plugin, by name."""
    return {operation.name: operation for operation in map(_describe, _listed(library.sorus_operation_at))}


@dataclass(frozen=True)
class Plugin:
    """A file that Sorus has tried to load. `failure` says why it could not."""

    name: str
    path: str
    failure: str | None


def plugins() -> list[Plugin]:
    """The plugins that were found or loaded, and those that failed to load."""
    infos = (pointer.contents for pointer in _listed(library.sorus_plugin_at))
    return [Plugin(text(info.name), os.fsdecode(info.path), text(info.failure) or None) for info in infos]


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Loads the plugin in this file, whose operations `call` then reaches. A second load does nothing."""
    checked(library.sorus_load_plugin, _c_string("path", os.fsencode(path)))


def call(
    name: str,
    /,
    *inputs: Array | None,
    out: Any = None,
    needs: Iterable[str] | None = None,
    deferred: bool = False,
    **keywords: Any,
) -> Any:
    """Runs any operation. `keywords` are its options, and any inputs that are not given in order.

    Returns its output or, if it declares several, a named tuple with None for those not computed.
    `out` is an array, a sequence in declared order, or a mapping by name.
    """
    if not isinstance(name, str):
        raise SorusTypeError(f"name: expected the name of an operation, found {type(name).__name__}")
    operation = find(name)
    if len(inputs) > len(operation.inputs):
        raise SorusTypeError(f"{name}: expected at most {len(operation.inputs)} inputs, found {len(inputs)}")
    options = None
    if keywords:
        if len(inputs) < len(operation.inputs):
            inputs += tuple(keywords.pop(each.name, None) for each in operation.inputs[len(inputs) :])
        options = operation.take_options(keywords)
        if keywords:
            expected = ", ".join(each.name for each in operation.options) or "none"
            raise SorusTypeError(
                f"{name}: unexpected keyword {next(iter(keywords))!r}; its options are: {expected}"
            )
    mask = 0 if needs is None else operation.encode_needs(needs)
    outputs = None if out is None else operation.encode_outputs(out)
    results = run(operation.address, options, mask, deferred, outputs, *inputs)
    return results[0] if len(results) == 1 else operation._results(*results)
