"""A progress bar that shows on a terminal alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# Work that ends sooner than this is not worth a bar, nor the time that importing one takes.
_QUIET_SECONDS = 0.7


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function of (done, total). Nothing is shown or imported until the work proves long."""
    bars: list[Any] = []
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    start = time.monotonic()
    with ExitStack() as stack:

        def report(done: int, total: int) -> None:
            if on_terminal and not bars and done < total and time.monotonic() - start >= _QUIET_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
                bars.append((bar, bar.add_task(label)))
            for bar, task in bars:
                bar.update(task, completed=done, total=total)

        yield report
