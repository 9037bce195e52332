"""A progress bar that works in a notebook and in a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from conceptloop.loop import Steps
from conceptloop.progress import Progress


@contextmanager
def progress_bar(shown: bool) -> Iterator[Steps]:
    style = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1, bar_format=style, leave=False, mininterval=0.5, disable=not shown) as bar:

        def step(name: str) -> Progress:
            def show(done: float) -> None:
                bar.set_description_str(name, refresh=False)
                bar.n = min(1.0, float(done))
                bar.update(0)

            return show

        bar.miniters = 0
        yield step
