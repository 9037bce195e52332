"""Going on with smaller batches after memory has run out. It needs no torch, so anyone may import it."""

import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from conceptloop.runtime.device_errors import is_out_of_memory

T = TypeVar("T")


@dataclass
class _Batches:
    limit: int = sys.maxsize
    latest: int = 0  # none yet


_batches = _Batches()


def allowed(count: int) -> int:
    """The batch size to use in place of `count`."""
    _batches.latest = min(count, _batches.limit)
    return _batches.latest


def within_memory(work: Callable[[], T]) -> T:
    """Runs `work`, and runs it again with half the batch size whenever it runs out of memory."""
    before, _batches.latest = _batches.limit, 0
    try:
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or _batches.latest <= 1:
                    raise
            _batches.limit, _batches.latest = _batches.latest // 2, 0
            gc.collect()  # out here, where the traceback no longer holds the activations
    finally:
        _batches.limit = before
