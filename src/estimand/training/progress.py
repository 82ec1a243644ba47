"""Progress on stderr: a bar in a terminal or notebook, and a line now and then in a log."""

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
    task, tenths = bar.add_task("", total=1), 0

    def update(done: float, remark: str = "") -> None:
        nonlocal tenths
        bar.update(task, completed=done, description=remark)
        if show and not live and int(10 * done) > tenths:
            tenths, left = int(10 * done), bar.tasks[0].time_remaining or 0
            console.print(
                f"{title} {done:4.0%}, {left:.0f} s left  {remark}".rstrip(), soft_wrap=True
            )

    if not live:
        yield update
        return
    with bar:
        yield update
