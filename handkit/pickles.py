"""Read arrays from a pickle without running any code that it names.

Every class that the file asks for becomes an inert record, NumPy's included, and arrays are then rebuilt
from their bytes. So chumpy need not be installed, and a damaged file cannot corrupt memory.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

MAX_DENSE_VALUES = 10_000_000


class _Record:
    """Stands in for a pickled object and keeps what it was called and filled with."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_KNOWN = {
    "numpy": {"_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"},
    "chumpy": {"Ch", "Select"},
    "scipy": {"csc_matrix"},
    "_codecs": {"encode"},
    "builtins": {"set"},
    "__builtin__": {"set"},
}


# The Python unpickler, because the C one allocates whatever a damaged length field asks for.
class _Reader(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if name not in _KNOWN.get(module.partition(".")[0], ()):
            raise ValueError(f"it asks to run {module}.{name}, and only arrays are allowed")
        return type(name, (_Record,), {"name": name})


def read_pickle(path: Path) -> Any:
    """The file's lists, dicts, text and numbers, with NumPy, chumpy and sparse arrays as plain arrays."""
    with path.open("rb") as file:
        try:
            return _rebuild(_Reader(file, encoding="latin1").load())
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ValueError(f"{path} is not a readable pickle of arrays: {error!r}") from None


def _rebuild(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rebuild(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_rebuild(item) for item in value]
    if not isinstance(value, _Record):
        return value
    state = value.state
    match value.name:
        case "_reconstruct":
            _, shape, dtype, fortran_order, data = state
            return _array(data, dtype).reshape(shape, order="F" if fortran_order else "C")
        case "_frombuffer":
            data, dtype, shape, order = value.arguments
            return _array(data, dtype).reshape(shape, order=order)
        case "scalar":
            return _array(value.arguments[1], value.arguments[0])[0]
        case "Ch":
            return _rebuild(state["x"])
        case "Select":
            return _rebuild(state["a"]).ravel()[_rebuild(state["idxs"])].reshape(state["preferred_shape"])
        case "csc_matrix":
            return _dense(_rebuild(state))
    return _rebuild(value.arguments[0])  # the text of `encode`, the members of `set`


def _array(data: Any, dtype: _Record) -> np.ndarray:
    raw = _rebuild(data)
    kind = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
    return np.frombuffer(raw.encode("latin1") if isinstance(raw, str) else raw, kind).copy()


def _dense(sparse: dict[str, Any]) -> np.ndarray:
    rows, columns = map(int, sparse.get("_shape") or sparse["shape"])
    if rows * columns > MAX_DENSE_VALUES:
        raise ValueError(f"its sparse matrix is {rows} by {columns}")
    column_of = np.searchsorted(sparse["indptr"], np.arange(len(sparse["data"])), side="right") - 1
    dense = np.zeros((rows, columns))
    np.add.at(dense, (sparse["indices"], column_of), sparse["data"])
    return dense
