"""A job that needs no torch, and that a test can hold still after its checkpoint."""

import os
import signal
import time
from pathlib import Path

from conceptloop.app.errors import Unavailable
from conceptloop.app.settings import settings

kept = []


def run(job, *, gate=None, crash=False, outage=False, leak=0):
    kept.append(b"x" * leak)
    if crash:
        os.kill(os.getpid(), signal.SIGKILL)
    resumed = job.load_checkpoint()
    job.save_checkpoint(b"half")
    if outage and not resumed:
        raise Unavailable("The storage is away.")
    (settings().home / f"job-{job.id}.pid").write_text(str(os.getpid()))
    job.progress(0.5, "At the gate")
    while gate and not Path(gate).exists():
        time.sleep(0.02)
    with job.finish():
        job.result = {"resumed": resumed == b"half"}
