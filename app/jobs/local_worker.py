"""The worker that a server or a command starts for itself. This module is quick to import."""

import atexit
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO

# -P keeps the current folder off the import path: a user's file there must not stand in for a library.
COMMAND = [sys.executable, "-P", "-m", "conceptloop.worker"]

temporary: list[subprocess.Popen[bytes]] = []  # the command's own worker; at most one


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


def start_temporary(home: Path) -> None:
    with temporary_log(home).open("wb") as log:
        temporary.append(start(log))


def temporary_log(home: Path) -> Path:
    return home / "worker.log"


@atexit.register
def stop_temporary() -> None:
    while temporary:
        stop(temporary.pop())


def head_start() -> None:
    """Starts a command's worker before the command's own imports, so that torch loads meanwhile.

    Only where it is quick to see that none is alive. `waiting.ensure_worker` covers all other cases.
    """
    from conceptloop.app.settings import settings

    if settings().database_url:
        return
    recently = datetime.now(UTC) - timedelta(seconds=settings().takeover_seconds)
    with suppress(OSError, sqlite3.Error):  # the command will say what is wrong
        settings().home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if settings().sqlite_file.exists():
            with closing(sqlite3.connect(settings().sqlite_file)) as db:
                if db.execute("SELECT 1 FROM workers WHERE seen_at > ?", [f"{recently:%F %T.%f}"]).fetchone():
                    return
        start_temporary(settings().home)
