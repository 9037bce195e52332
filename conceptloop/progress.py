"""Progress of a long computation, as a share from 0 to 1."""

from collections.abc import Callable

Progress = Callable[[float], None]


def silent(_done: float) -> None:
    pass


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a part that takes the whole from `start` to `end`."""
    return lambda done: progress(start + (end - start) * done)
