"""Features kept on disk, under a hash of the pixels and the recipe that they came from."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from estimand.errors import InputError
from estimand.storage.caches import cache_folder

MAX_ENTRIES = 500_000
SAVE_SECONDS = 2.0


class FeatureCache:
    """An entry for each image, so a renamed file is found and a changed one is not."""

    def __init__(self, database: sqlite3.Connection, recipe: dict[str, Any]) -> None:
        self._database, self._recipe = database, json.dumps(recipe, sort_keys=True, default=str)
        self._unsaved: list[tuple[bytes, bytes]] = []
        self._saved_at = time.monotonic()

    def key(self, image: np.ndarray) -> bytes:
        digest = hashlib.sha256(f"{self._recipe}{image.shape}".encode())
        digest.update(np.ascontiguousarray(image).data)
        return digest.digest()

    def get(self, key: bytes) -> np.ndarray | None:
        found = self._database.execute("SELECT vector FROM features WHERE key = ?", [key])
        return next((np.frombuffer(vector, "<f4") for (vector,) in found.fetchall()), None)

    def put(self, key: bytes, vector: np.ndarray) -> None:
        self._unsaved.append((key, vector.astype("<f4").tobytes()))
        if time.monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        """One brief transaction, so that other processes can share the file."""
        if self._unsaved:
            with self._database as database:
                database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", self._unsaved)
                database.execute(
                    "DELETE FROM features WHERE rowid <= (SELECT max(rowid) FROM features) - ?",
                    [MAX_ENTRIES],
                )
        self._unsaved, self._saved_at = [], time.monotonic()


@contextmanager
def open_cache(recipe: dict[str, Any]) -> Iterator[FeatureCache]:
    """Whatever was put in it is kept, even if the work is interrupted."""
    path = cache_folder() / "features-1.sqlite"
    advice = "Delete it, set ESTIMAND_CACHE to another folder, or pass --no-cache."
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The cache {path.parent} cannot be made ({error}). {advice}") from error
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, vector BLOB)")
            cache = FeatureCache(database, recipe)
            try:
                yield cache
            finally:
                cache.save()
    except sqlite3.Error as error:
        raise InputError(f"The cache {path} cannot be used ({error}). {advice}") from error
