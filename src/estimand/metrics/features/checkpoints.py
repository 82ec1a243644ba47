"""PyTorch's two checkpoint formats, read without PyTorch.

Both hold a pickle, which could name any function. Only the few names that a dictionary of
tensors needs are accepted, and each is answered by a stand-in that just takes notes.
"""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from estimand.errors import InputError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
STORAGES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4"}


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Reader(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.types: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *parts: _Tensor(*parts[:4]),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            **{f"torch.{kind}Storage": code for kind, code in STORAGES.items()},
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it calls for {module}.{name}, which is not allowed")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, pid: Any) -> str:
        _, code, key, *_ = pid
        self.types[key] = np.dtype(code)
        return key


def read_checkpoint(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a state dictionary that `torch.save` wrote."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
        file.seek(0)
        try:
            tensors, storages = (_read_zipped if zipped else _read_legacy)(file)
            return {name: _view(storages[t.storage], t) for name, t in tensors.items()}
        except Exception as error:  # Unpickling damaged bytes can raise nearly every type.
            raise InputError(
                f"{path} is not a PyTorch dictionary of tensors ({error}). Download it again, or "
                "write it with torch.save(network.state_dict(), file)."
            ) from error


def _read_zipped(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, np.ndarray]]:
    with zipfile.ZipFile(file) as archive:
        folder = archive.namelist()[0].partition("/")[0]
        reader = _Reader(archive.open(f"{folder}/data.pkl"))
        tensors = reader.load()
        return tensors, {
            key: np.frombuffer(archive.read(f"{folder}/data/{key}"), dtype)
            for key, dtype in reader.types.items()
        }


def _read_legacy(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, np.ndarray]]:
    if _Reader(file).load() != LEGACY_MAGIC:
        raise ValueError("it does not begin as one does")
    for _ in ("protocol", "system"):
        _Reader(file).load()
    reader, storages = _Reader(file), {}
    tensors = reader.load()
    for key in _Reader(file).load():
        dtype, length = reader.types[key], int.from_bytes(file.read(8), "little")
        storages[key] = np.frombuffer(file.read(length * dtype.itemsize), dtype, length)
    return tensors, storages


def _view(storage: np.ndarray, tensor: _Tensor) -> np.ndarray:
    """NumPy refuses a view that reaches outside its buffer."""
    strides = tuple(stride * storage.itemsize for stride in tensor.strides)
    offset = tensor.offset * storage.itemsize
    return np.ndarray(tensor.shape, storage.dtype, storage, offset, strides)
