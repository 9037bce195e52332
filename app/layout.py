"""Where the parts of the application are, in a checkout and in an install."""

import importlib
from pathlib import Path
from types import ModuleType

APP = Path(__file__).resolve().parent  # in a checkout, `conceptloop/app` is a link
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = APP if (APP / "templates").is_dir() else APP.parent
TEMPLATES = _ROOT / "templates"
STATIC = _ROOT / "static"
MIGRATIONS = _ROOT / "migrations"


def feature_modules(name: str) -> list[ModuleType]:
    """Import `app/<feature>/<name>.py` from every feature folder that has one."""
    paths = sorted(APP.glob(f"*/{name}.py"))
    return [importlib.import_module(f"conceptloop.app.{path.parent.name}.{name}") for path in paths]
