"""Versioned folders of JSON and safetensors, written atomically. Nothing is ever pickled."""

from estimand.storage.files import (
    read_arrays,
    read_json,
    write_arrays,
    write_atomically,
    write_json,
)

__all__ = ["read_arrays", "read_json", "write_arrays", "write_atomically", "write_json"]
