"""Which core each local worker gets, when other studies may be running on this machine."""

import errno
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

# A name in Linux's abstract namespace is a lock that all users share, that leaves no file, and that
# the system frees if its holder is killed. Nothing listens there.
CLAIM = "\0estimand-core"


@contextmanager
def claimed_core(cpus: Sequence[int]) -> Iterator[int]:
    """Hold the first of `cpus` among those that the fewest workers have."""
    with socket.socket(socket.AF_UNIX) as claim:
        for sharers, cpu in ((sharers, cpu) for sharers in count() for cpu in cpus):
            try:
                claim.bind(f"{CLAIM}-{cpu}-{sharers}")
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
        yield cpu
