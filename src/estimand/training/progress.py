"""Progress on stderr: a bar in a terminal or notebook, and a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn


@contextmanager
def progress_bar(title: str, show: bool) -> Iterator[Callable[..., None]]:
    """Yields `update(share_done, remark)`."""
    console = Console(stderr=True, highlight=False)
    live = show and (console.is_terminal or console.is_jupyter)
    columns = (
        *(TextColumn(title), BarColumn(), TextColumn("{task.percentage:3.0f}%")),
        *(TimeRemainingColumn(), TextColumn("left  {task.description}")),
    )
    bar = Progress(
        *columns, console=console, disable=not live, refresh_per_second=2, transient=True
    )
    task, printed_at = bar.add_task("", total=1), time.monotonic()
    started = printed_at

    def update(done: float, remark: str = "") -> None:
        nonlocal printed_at
        bar.update(task, completed=done, description=remark)
        now = time.monotonic()
        if show and not live and now - printed_at > max(5, (now - started) / 10):
            printed_at, left = now, bar.tasks[0].time_remaining
            parts = [f"{title} {done:4.0%}", "" if left is None else f"{left:.0f} s left", remark]
            console.print(", ".join(filter(None, parts)), soft_wrap=True)

    if not live:
        yield update
        return
    with bar:
        yield update
