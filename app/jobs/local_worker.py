"""The worker that a server or a command starts for itself."""

import subprocess
import sys
from typing import IO

# -P keeps the current folder off the import path: a user's file there must not stand in for a library.
COMMAND = [sys.executable, "-P", "-m", "conceptloop.worker"]


def start(log: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
    """It stops when its standard input closes, so it cannot outlive this process, even after `kill -9`."""
    return subprocess.Popen(
        [*COMMAND, "--attached"],
        stdin=subprocess.PIPE,
        stdout=log or sys.stderr,
        stderr=log,
        start_new_session=True,  # Ctrl-C is for the parent, which then stops the worker in good order
    )


def stop(worker: subprocess.Popen[bytes]) -> None:
    worker.terminate()
    try:
        worker.communicate(timeout=10)
    except subprocess.TimeoutExpired:
        worker.kill()
        worker.wait()
