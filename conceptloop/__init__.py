"""See what an image classifier relies on, repair it, and check whether the repair is real.

    review = conceptloop.extract(model, train_set, mean=MEAN, std=STD)
    result = review.repair({review.concepts[0].id: 0})

Importing the package loads nothing, since the server and `--help` must not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conceptloop.errors import Refusal
    from conceptloop.notebook.result import Result
    from conceptloop.notebook.review import Review
    from conceptloop.notebook.starting import extract

__all__ = ["Refusal", "Result", "Review", "extract"]

_MODULES = {
    "Refusal": "errors",
    "Result": "notebook.result",
    "Review": "notebook.review",
    "extract": "notebook.starting",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'conceptloop' has no attribute {name!r}")
    return getattr(import_module(f"conceptloop.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
