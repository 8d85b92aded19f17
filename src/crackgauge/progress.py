"""Progress bars and messages, which all go to standard error."""

from collections.abc import Iterable, Iterator
from operator import length_hint
from time import monotonic
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_REDRAW_S = 0.1
Item = TypeVar("Item")
# Messages hold users' file names, which must not be read as markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items while showing a progress bar. `total` is needed only if they have no length."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    # rich's own refreshing thread can deadlock if the garbage collector closes an abandoned bar from inside it.
    progress = Progress(*columns, TimeRemainingColumn(elapsed_when_finished=True), console=console, auto_refresh=False)
    task = progress.add_task(description, total=total or length_hint(items) or None)
    with progress:
        drawn_at = monotonic()
        for item in items:
            yield item
            progress.advance(task)
            if monotonic() - drawn_at > _REDRAW_S:
                progress.refresh()
                drawn_at = monotonic()
