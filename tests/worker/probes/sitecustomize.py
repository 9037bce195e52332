"""With this folder on PYTHONPATH, a worker has the job in jobs/probe.py in place of the real ones."""

from pathlib import Path

import conceptloop.worker.jobs

conceptloop.worker.jobs.__path__[:] = [str(Path(__file__).with_name("jobs"))]
