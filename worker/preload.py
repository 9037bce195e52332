"""Imported once by the fork server, so that no job waits for torch to load.

Nothing here may start a thread or touch a GPU: neither survives a fork.
"""

import gc
import importlib
import pkgutil

import conceptloop.worker.child
import conceptloop.worker.jobs
from conceptloop.app.database import all_tables

gc.disable()  # imports make millions of objects and next to no garbage
try:
    all_tables()
    for module in pkgutil.iter_modules(conceptloop.worker.jobs.__path__):
        importlib.import_module(f"conceptloop.worker.jobs.{module.name}")
finally:  # the fork server carries on after an ImportError, which the job that it concerns then reports
    gc.freeze()  # the collector would otherwise touch, and so copy, every page in every job
    gc.enable()
