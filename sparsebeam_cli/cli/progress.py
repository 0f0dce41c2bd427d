"""Progress bars, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_REDRAW_S = 0.1


@contextmanager
def progress_bars() -> Iterator[Callable[[str, float], None]]:
    """Yields `report(stage, share done)`. The bars go away at the end."""
    if not sys.stderr.isatty():
        yield lambda stage, share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Redrawn from here and not by a thread, which must not be alive when workers are forked.
    bars = Progress(
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    stages: dict[str, Any] = {}
    drawn_s = 0.0

    def report(stage: str, share: float) -> None:
        nonlocal drawn_s
        if stage not in stages:
            stages[stage] = bars.add_task(stage, total=1.0)
        bars.update(stages[stage], completed=share)
        if time.monotonic() - drawn_s > _REDRAW_S:
            bars.refresh()
            drawn_s = time.monotonic()

    with bars:
        yield report
