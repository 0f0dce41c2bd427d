"""Progress bars, on a terminal only. A thread draws them, so they move during a long solve."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

from sparsebeam_cli.solvers.activity import steps_done

Share = float | Callable[[], float]  # of a stage that is done, or what tells it at any time

_REDRAW_S = 0.2

# A worker that is forked while the thread draws would inherit the terminal's lock, held for ever.
_drawing = threading.Lock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_drawing.release
    )


@contextmanager
def progress_bars() -> Iterator[Callable[[str, Share], None]]:
    """Yields `report(stage, share)`. The bars appear after a moment, and go away at the end."""
    shares: dict[str, Share] = {}
    started_s, first_step, ended = time.monotonic(), steps_done(), threading.Event()

    def keep_drawing() -> None:
        while not ended.wait(_REDRAW_S):
            with _drawing:
                if not ended.is_set():
                    _draw(shares.copy(), time.monotonic() - started_s, steps_done() - first_step)

    if sys.stderr.isatty():
        threading.Thread(target=keep_drawing, daemon=True).start()
    try:
        yield shares.__setitem__
    finally:
        with bars_cleared():
            ended.set()


@contextmanager
def bars_cleared() -> Iterator[None]:
    """For printing. The bars come back below it."""
    with _drawing:
        if _display.cache_info().currsize:
            _display().stop()
            _display.cache_clear()
        yield


def _draw(shares: dict[str, Share], elapsed_s: float, steps: int) -> None:
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    rows = Table.grid(padding=(0, 1))
    for stage, told in shares.items():
        share = min(told() if callable(told) else told, 1)
        rows.add_row(stage, ProgressBar(1, share, width=40), f"{share:4.0%}")
    status = f"{timedelta(seconds=int(elapsed_s))}" + f", solver step {steps:,}" * bool(steps)
    _display().update(Group(rows, status), refresh=True)


@cache
def _display() -> Any:
    from rich.console import Console
    from rich.live import Live

    live = Live(
        console=Console(stderr=True, highlight=False),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    live.start()
    return live
