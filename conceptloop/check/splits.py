"""The pictures of one run."""

from dataclasses import dataclass

from conceptloop.runtime.data import Dataset


@dataclass(frozen=True)
class Splits:
    """All with their masks. A repair uses `train` and `val`, and only the check sees the others."""

    train: Dataset
    val: Dataset
    test: Dataset
    challenge: Dataset | None = None  # the user's own hard photos
