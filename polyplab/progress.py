"""Progress bars for the whole package, and a clock for work that has no steps to count."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from typing import Any
from uuid import uuid4

from tqdm import tqdm

TICK = 0.5  # seconds before a bar or a clock appears, and between a clock's updates


def progress_bar(
    items: Iterable[Any] | None, label: str, total: int | None = None, **options: Any
) -> tqdm:
    """A tqdm bar that appears only if the work takes a while, and leaves nothing behind.

    It shows in a notebook and on a terminal, and stays out of logs. `options` are tqdm's.
    """
    options = {"leave": False, "delay": TICK, "disable": None} | options
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    if hasattr(shell, "kernel"):
        return _NotebookBar(shell, items, label, total, **options)
    return tqdm(items, label, total, **options)


class _NotebookBar(tqdm):
    """A line of text among a cell's outputs, which is updated in place and emptied at the end.

    tqdm's own notebook bar is a widget, which a reopened notebook shows as an error.
    """

    def __init__(self, shell: Any, *arguments: Any, **options: Any) -> None:
        self.publish = shell.display_pub.publish
        self.display_id: str | None = None
        options |= {"disable": bool(options["disable"]), "mininterval": TICK, "ascii": False}
        super().__init__(*arguments, file=io.StringIO(), **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        """Publish an empty output and then only updates to it, which nbval does not compare."""
        if self.display_id is None:
            self.display_id = uuid4().hex
            self.publish({}, transient={"display_id": self.display_id})
        text = str(self) if msg is None else msg  # tqdm closes a bar by displaying ""
        content = {"text/plain": text} if text else {}
        metadata = {"progress": True}  # so that `polyplab reproduce` can show it on the terminal
        self.publish(content, metadata, transient={"display_id": self.display_id}, update=True)


@contextmanager
def waiting(label: str) -> Iterator[Callable[[str], None]]:
    """Show a clock beside the label until the block ends. Yields a function to change the label."""
    done = Event()
    with progress_bar(None, label, bar_format="[{elapsed}] {desc}", miniters=0) as bar:

        def tick() -> None:
            while not done.wait(TICK):
                bar.update(0)

        clock = Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield lambda text: bar.set_description_str(text, refresh=False)
        finally:
            done.set()
            clock.join()
