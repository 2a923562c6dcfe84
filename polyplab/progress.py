"""Signs of life for work that has no steps to count."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Event, Thread

from tqdm import tqdm

TICK = 0.5  # seconds


@contextmanager
def waiting(label: str) -> Iterator[Callable[[str], None]]:
    """On a terminal, a clock beside the label until the block ends. Yields a way to relabel it."""
    done = Event()
    form = "[{elapsed}] {desc}"
    with tqdm(
        desc=label, bar_format=form, leave=False, delay=TICK, disable=None, miniters=0
    ) as bar:

        def tick() -> None:
            while not done.wait(TICK):
                bar.update(0)

        (clock := Thread(target=tick, daemon=True)).start()
        try:
            yield lambda text: bar.set_description_str(text, refresh=False)
        finally:
            done.set()
            clock.join()
