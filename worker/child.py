"""A job's own process. It lives only as long as its supervisor keeps renewing the lease."""

import os
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from conceptloop.app import logs
from conceptloop.app.errors import Refusal, explain
from conceptloop.worker.execute import execute

LOST_DATABASE = 75  # exit status: the attempt could not even record how it ended


def run(job_id: int, attempt: int, device: str, lease: Connection, lease_seconds: float) -> None:
    os.setsid()  # so that one signal also ends whatever the job has started
    logs.configure()
    threading.Thread(target=_end_with_lease, args=(lease, lease_seconds), daemon=True).start()
    try:
        execute(job_id, attempt, device)
    except Exception as error:
        if explain(error) is None:
            raise
        sys.exit(LOST_DATABASE)


def _end_with_lease(lease: Connection, seconds: float) -> None:
    with suppress(EOFError):
        while lease.poll(seconds):
            lease.recv_bytes()
    os.killpg(0, signal.SIGKILL)


def describe_device(name: str, answer: Connection) -> None:
    """Send back what `name` stands for on this host, or why it cannot be used."""
    from conceptloop.runtime.devices import probe_device

    try:
        answer.send(tuple(probe_device(name)))  # a plain tuple, which the supervisor can read without torch
    except Refusal as refusal:
        answer.send(refusal)
