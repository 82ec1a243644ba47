"""The compressed file: a fixed header, a record in LZMA-packed JSON, the words, and a CRC."""

import hashlib
import json
import lzma
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from estimand.data.images import blocks
from estimand.errors import InputError
from estimand.storage.files import must_be_whole

MAGIC, FORMAT_VERSION = b"estimand", 1
HEADER = struct.Struct("<8sH16s16sII")  # Magic, version, model, pixels, images, record's bytes.
CRC = struct.Struct("<I")
MAX_RECORD_BYTES = 1 << 31


class Container(NamedTuple):
    fingerprint: bytes
    checksum: bytes
    images: int
    record: dict[str, Any]
    words: np.ndarray

    def to_bytes(self) -> bytes:
        text = json.dumps(self.record, separators=(",", ":"))
        record = lzma.compress(text.encode(), lzma.FORMAT_ALONE, preset=4)
        header = HEADER.pack(MAGIC, FORMAT_VERSION, *self[:3], len(record))
        body = header + record + self.words.astype("<u4").tobytes()
        return body + CRC.pack(zlib.crc32(body))

    @classmethod
    def read(cls, path: Path) -> "Container":
        if not path.is_file():
            raise InputError(f"There is no file {str(path)!r}. Give one that compress wrote.")
        with path.open("rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise InputError(
                    f"{path} does not begin as a file from estimand compress does. It is some "
                    "other file, or damaged."
                )
        content = path.read_bytes()
        body, crc = memoryview(content)[: -CRC.size], content[-CRC.size :]
        if len(body) < HEADER.size or CRC.pack(zlib.crc32(body)) != crc:
            raise InputError(f"{path} is damaged or cut short. Restore it from a copy.")
        _, version, fingerprint, checksum, images, length = HEADER.unpack_from(body)
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this estimand reads up to "
                f"{FORMAT_VERSION}. Upgrade estimand to open it."
            )
        with must_be_whole(path):
            end = HEADER.size + length
            text = lzma.LZMADecompressor().decompress(body[HEADER.size : end], MAX_RECORD_BYTES)
            words = np.frombuffer(body[end:], "<u4").astype(np.uint32)
            return cls(fingerprint, checksum, images, json.loads(text), words)


def fingerprint(weights: Mapping[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(name.encode() + weights[name].astype("<f4").tobytes())
    return digest.digest()[:16]


def checksum(pixels: np.ndarray) -> bytes:
    digest = hashlib.sha256(struct.pack("<4I", *pixels.shape))
    for block in blocks(pixels):
        digest.update(block.tobytes())
    return digest.digest()[:16]
