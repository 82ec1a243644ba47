"""The user's own cache, of what can always be made again."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

MAX_COMPILED_BYTES = 1 << 30


def cache_folder() -> Path:
    return Path(os.environ.get("ESTIMAND_CACHE") or user_cache_dir("estimand")).expanduser()


def keep_compilations() -> None:
    """Have JAX keep this process's compiled programs, unless it has been told otherwise.

    It is for processes that are ours. JAX runs what it finds there, so only the user may write it.
    """
    jax = sys.modules.get("jax")
    if "JAX_COMPILATION_CACHE_DIR" in os.environ or (jax and jax.config.jax_compilation_cache_dir):
        return
    with suppress(OSError):  # Without a cache, all is merely slower.
        (folder := cache_folder() / "compiled").parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        folder.chmod(0o700)  # Fails if it is someone else's.
        _drop_half_written(folder)
        options = {
            "jax_compilation_cache_dir": str(folder),
            "jax_compilation_cache_max_size": MAX_COMPILED_BYTES,
            "jax_persistent_cache_min_compile_time_secs": 0.1,
        }
        for name, value in options.items():
            if jax:
                jax.config.update(name, value)
            else:  # Some commands never need to import it.
                os.environ[name.upper()] = str(value)


def _drop_half_written(folder: Path) -> None:
    """An entry whose writer was killed has no time stamp, and JAX could then add no other."""
    names = {entry.name for entry in folder.iterdir()}
    for name in names:
        unstamped = name.endswith("-cache") and f"{name.removesuffix('-cache')}-atime" not in names
        if unstamped and (folder / name).stat().st_mtime < time.time() - 5:
            (folder / name).unlink(missing_ok=True)
