"""Keeping MuJoCo's warnings out of the MUJOCO_LOG.TXT in the user's current folder."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def warnings_on_stderr() -> Iterator[None]:
    """For a while, if MuJoCo is in use and the user has given it no handler."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None or mujoco.get_mju_user_warning():
        yield
        return
    mujoco.set_mju_user_warning(lambda message: print(f"MuJoCo: {message}", file=sys.stderr))
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(None)
