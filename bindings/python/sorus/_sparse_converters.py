"""Between Coo and the sparse arrays of PyTorch, SciPy and CuPy. Each imports its package when called."""

from importlib import import_module
from typing import Any

from ._coo import Coo
from ._errors import SorusTypeError, SorusValueError
from ._framework import Array, Loan
from ._frameworks import PyTorch
from ._sparse import from_csr, refuse
from ._tensor import Tensor

_INT32_MAX = 2**31 - 1


def _shared_with(module: Any, array_type: type, array: Array, device: str | None = None) -> Array:
    """The array in a framework: a view, unless it must move or runs backwards, which can abort PyTorch."""
    if isinstance(array, array_type):
        return array
    loan = Loan("sparse: array", array)
    view = loan.tensor.dl_tensor
    runs_backwards = bool(view.strides) and any(stride < 0 for stride in view.strides[: view.ndim])
    if device == ("cuda" if loan.gpu is None else "cpu"):
        return module.from_dlpack(Tensor(array, device))
    if runs_backwards:
        return module.from_dlpack(Tensor(array))
    if isinstance(loan.framework, PyTorch):  # whose __dlpack__ drops a lazy negation
        array = array.detach().resolve_conj().resolve_neg()
    return module.from_dlpack(array)


def _require_coo(name: str, a: Coo) -> None:
    if not isinstance(a, Coo):
        refuse(name, a=a)
    # The other packages would cut real indices to whole ones.
    dtype = str(getattr(a.indices, "dtype", "")).removeprefix("torch.")
    if dtype.startswith(("float", "bfloat", "complex", "bool")):
        raise SorusTypeError(f"sparse.{name}: indices: expected integers, found {dtype}")


def from_torch(tensor: Any) -> Coo:
    """A view of a `torch.sparse_coo_tensor`, or the entries of an unbatched CSR or CSC tensor."""
    torch = import_module("torch")
    layout = tensor.layout if isinstance(tensor, torch.Tensor) else None
    if layout == torch.sparse_coo:
        return Coo(tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced())
    if layout == torch.sparse_csr:
        return from_csr(tensor.crow_indices(), tensor.col_indices(), tensor.values(), tensor.shape)
    if layout == torch.sparse_csc:
        return from_csr(
            tensor.ccol_indices(), tensor.row_indices(), tensor.values(), tensor.shape, layout="csc"
        )
    found = layout or type(tensor).__name__
    raise SorusTypeError(f"sparse.from_torch: expected a sparse COO, CSR or CSC tensor, found {found}")


def to_torch(a: Coo) -> Any:
    """A `torch.sparse_coo_tensor` on the same memory, but for int32 indices. Nothing checks the indices."""
    _require_coo("to_torch", a)
    torch = import_module("torch")
    indices, values = (_shared_with(torch, torch.Tensor, array) for array in (a.indices, a.values))
    return torch.sparse_coo_tensor(
        indices.long(), values, a.shape, is_coalesced=a.coalesced, check_invariants=False
    )


def _stacked(module: Any, coordinates: tuple[Array, ...]) -> Array:
    """One array of them all: the one whose rows they are, if there is such."""
    if len(coordinates) == 1:
        return coordinates[0][None]

    def memory_of(array: Array) -> object:
        interface = getattr(array, "__cuda_array_interface__", None) or array.__array_interface__
        return interface["data"][0], array.shape, array.strides, array.dtype

    whole = coordinates[0].base
    is_matrix = isinstance(whole, module.ndarray) and whole.ndim == 2
    for rows in (whole, whole.T) if is_matrix else ():
        if len(rows) == len(coordinates) and [*map(memory_of, rows)] == [*map(memory_of, coordinates)]:
            return rows
    return module.stack(coordinates)


def _from_scipy_like(name: str, module: Any, sparse: Any, array: Any, coalesced: bool) -> Coo:
    if not sparse.issparse(array):
        found = type(array).__name__
        raise SorusTypeError(f"sparse.{name}: expected an array of {sparse.__name__}, found {found}")
    if array.format in {"csr", "csc"} and array.ndim == 2:
        used = slice(array.nnz)
        return from_csr(array.indptr, array.indices[used], array.data[used], array.shape, layout=array.format)
    coo = array.tocoo(copy=False)
    coordinates = getattr(coo, "coords", None) or (coo.row, coo.col)
    return Coo(_stacked(module, coordinates), coo.data, coo.shape, coalesced)


def from_scipy(array: Any, *, coalesced: bool = False) -> Coo:
    """A SciPy sparse array. One in COO form shares its values, and its coordinates if they are one array.

    `coalesced` is the claim of a Coo. SciPy's own flag is not used: it has not always meant row-major order.
    """
    return _from_scipy_like(
        "from_scipy", import_module("numpy"), import_module("scipy.sparse"), array, coalesced
    )


def from_cupy(array: Any, *, coalesced: bool = False) -> Coo:
    """Like `from_scipy`, for a matrix of `cupyx.scipy.sparse`."""
    sparse = import_module("cupyx.scipy.sparse")
    return _from_scipy_like("from_cupy", import_module("cupy"), sparse, array, coalesced)


def _to_scipy_like(name: str, module: Any, make: Any, a: Coo, device: str) -> Any:
    indices, values = (_shared_with(module, module.ndarray, array, device) for array in (a.indices, a.values))
    if values.ndim != 1:
        raise SorusValueError(f"sparse.{name}: expected no dense axes, found values of shape {values.shape}")
    array = make((values, tuple(indices)), shape=a.shape, copy=False)
    array.has_canonical_format = a.coalesced
    return array


def to_scipy(a: Coo) -> Any:
    """A `scipy.sparse.coo_array`, on the same memory if that is the CPU's."""
    _require_coo("to_scipy", a)
    return _to_scipy_like(
        "to_scipy", import_module("numpy"), import_module("scipy.sparse").coo_array, a, "cpu"
    )


def to_cupy(a: Coo) -> Any:
    """A `cupyx.scipy.sparse.coo_matrix`, on the same memory if that is a GPU's and the indices are int32."""
    _require_coo("to_cupy", a)
    if max(a.shape, default=0) > _INT32_MAX:
        raise SorusValueError(f"sparse.to_cupy: expected a shape that int32 can index, found {a.shape}")
    make = import_module("cupyx.scipy.sparse").coo_matrix
    return _to_scipy_like("to_cupy", import_module("cupy"), make, a, "cuda")
