"""Sitting out a short loss of the database or the storage."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from conceptloop.app.errors import Unavailable, explain
from conceptloop.app.settings import settings

log = logging.getLogger(__name__)
T = TypeVar("T")


def outwait(action: Callable[[], T]) -> T:
    """Try again for a while, but not for ever: a wrong address looks the same as an outage."""
    deadline = time.monotonic() + 2 * settings().takeover_seconds
    while True:
        try:
            return action()
        except Exception as error:
            refusal = explain(error)
            if not isinstance(refusal, Unavailable) or time.monotonic() > deadline:
                raise
            log.warning(str(refusal), extra={"cause": str(error.__cause__ or error)})
        time.sleep(2)
