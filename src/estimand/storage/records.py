"""Nested frozen dataclasses as JSON. Only the classes that the reader lists can come back."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any


def to_record(value: Any) -> Any:
    if is_dataclass(value):
        parts = {field.name: to_record(getattr(value, field.name)) for field in fields(value)}
        return {"type": type(value).__name__} | parts
    if isinstance(value, dict):
        return {name: to_record(part) for name, part in value.items()}
    if isinstance(value, tuple | list):
        return [to_record(part) for part in value]
    if isinstance(value, Real) and not isinstance(value, bool):  # NumPy's numbers are not JSON.
        return int(value) if isinstance(value, Integral) else float(value)
    return value


def from_record(record: Any, classes: Iterable[type]) -> Any:
    by_name = {kind.__name__: kind for kind in classes}

    def read(part: Any) -> Any:
        if isinstance(part, dict):
            parts = {name: read(own) for name, own in part.items() if name != "type"}
            return by_name[part["type"]](**parts) if "type" in part else parts
        return tuple(map(read, part)) if isinstance(part, list) else part

    return read(record)
