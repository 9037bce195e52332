"""One worker: it draws tickets, runs each job in a process of its own, and takes over from dead workers."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial
from multiprocessing.process import BaseProcess
from typing import TypeVar
from uuid import uuid4

from sqlalchemy import delete

from conceptloop.app.database import engine, now, transaction
from conceptloop.app.errors import Refusal, explain
from conceptloop.app.jobs import queue, workers
from conceptloop.app.jobs.records import Worker
from conceptloop.app.outages import outwait
from conceptloop.app.settings import settings
from conceptloop.worker import attempts, child

log = logging.getLogger(__name__)
processes = multiprocessing.get_context("forkserver")
T = TypeVar("T")

_CHECK_SECONDS = 0.5  # how soon a cancelled job stops
_TIDY_SECONDS = 3600
_KEPT = timedelta(days=1)  # for spent tickets and silent workers: a frozen worker may wake and look for them


class Supervisor:
    def __init__(self, stopping: threading.Event) -> None:
        self.id = uuid4().hex  # two processes with one id would each run the same job
        self.device = self._description = settings().device
        self._warning: str | None = None
        self.stopping = stopping
        self._takeover = settings().takeover_seconds
        self._lease = self._takeover * 2 / 3  # a job ends itself before anyone may take it over
        self._beat_at = 0.0
        self._ready = threading.Event()  # the device has proved to work
        self._running: set[tuple[int, int]] = set()

    def run(self) -> None:
        """Returns once `stopping` is set and the running jobs are handed over."""
        outwait(lambda: None if self.stopping.is_set() else self._beat())
        threading.Thread(target=self._keep_beating, daemon=True).start()
        working = ThreadPoolExecutor(1).submit(self._work)  # so that stopping need not wait for torch to load
        working.add_done_callback(lambda _: self.stopping.set())
        self.stopping.wait()
        self._try(self._leave)
        if working.done():
            working.result()

    def _work(self) -> None:
        outwait(lambda: queue.listen(engine(), self.id, self._attempt, patience=self._takeover / 2))
        self.device, self._description, self._warning = _probe(self.device)
        self._ready.set()
        if self._warning:
            log.warning(self._warning)
        log.info("worker ready", extra={"worker": self.id, "device": self._description})
        tidy_at = time.monotonic()
        while not self.stopping.is_set():
            self._try(self._take_over)
            if time.monotonic() >= tidy_at:
                tidy_at += _TIDY_SECONDS
                self._try(lambda: queue.forget_spent_tickets(now() - _KEPT))
            self.stopping.wait(self._takeover / 10)

    def _keep_beating(self) -> None:
        while not self.stopping.wait(self._takeover / 15):
            self._try(self._beat)

    def _beat(self) -> None:
        started = time.monotonic()
        with transaction() as db:
            seen_at = workers.database_time(db)
            worker = Worker(id=self.id, host=socket.gethostname(), pid=os.getpid(), seen_at=seen_at)
            worker.device, worker.warning = self._description, self._warning
            db.merge(worker)
        self._beat_at = started

    def _take_over(self) -> None:
        with transaction() as db:
            abandoned = attempts.abandoned(db)
        for job_id, attempt in abandoned:
            log.warning("taking over from a silent worker", extra={"job": job_id})
            attempts.set_back(job_id, attempt, "The worker stopped answering.")
        queue.recover_tickets(_living_ids)

    def _leave(self) -> None:
        deadline = time.monotonic() + 5
        while self._running and time.monotonic() < deadline:
            time.sleep(0.02)
        with transaction() as db:
            long_gone = Worker.seen_at < workers.database_time(db) - _KEPT
            db.execute(delete(Worker).where((Worker.id == self.id) | long_gone))

    def _attempt(self, job_id: int, attempt: int) -> None:
        """The ticket is spent when this returns, so the job must by then have ended or have a new one."""
        self._ready.wait()
        if self.stopping.is_set():
            threading.Event().wait()  # the process is about to end, and another worker recovers the ticket
        self._running.add((job_id, attempt))
        try:
            place = f"{socket.gethostname()} ({self._description})"
            if self._insist(partial(attempts.claim, job_id, attempt, self.id, place)):
                log.info("job started", extra={"job": job_id, "attempt": attempt})
                why = self._supervise(job_id, attempt)
                # Neither does anything to a job that has ended, which is the usual case.
                if self.stopping.is_set():
                    self._insist(partial(attempts.hand_over, job_id, attempt))
                else:
                    self._insist(partial(attempts.set_back, job_id, attempt, why))
                log.info("job stopped", extra={"job": job_id, "attempt": attempt})
        finally:
            self._running.discard((job_id, attempt))

    def _supervise(self, job_id: int, attempt: int) -> str:
        """Run the job's process. Returns what to say if the job turns out not to have ended."""
        lease, renewals = processes.Pipe(duplex=False)
        arguments = (job_id, attempt, self.device, lease, self._lease)
        process = processes.Process(target=child.run, args=arguments)
        with lease, renewals:
            try:
                process.start()
            except (OSError, EOFError) as error:
                log.exception("cannot start a job's process")
                return f"The worker could not start a process: {error}."
            os.set_blocking(renewals.fileno(), False)
            while process.is_alive() and not self.stopping.is_set():
                current = self._try(partial(attempts.is_current, job_id, attempt))
                if current is False:
                    process.join(1)  # a job that has just finished is still clearing up
                    break
                if current and time.monotonic() - self._beat_at < self._takeover - self._lease:
                    with suppress(BlockingIOError):
                        renewals.send_bytes(b".")
                process.join(_CHECK_SECONDS)
            status = _end(process)
        if status == child.LOST_DATABASE:
            return "The job lost its database."
        return f"The job's process ended abruptly (status {status}); the worker may be short of memory."

    def _try(self, action: Callable[[], T]) -> T | None:
        try:
            return action()
        except Exception as error:
            refusal = explain(error)
            log.warning(str(refusal or "unexpected error"), exc_info=refusal is None)
            return None

    def _insist(self, action: Callable[[], T]) -> T:
        """Outwait a lost database or a full disk."""
        while (outcome := self._try(lambda: [action()])) is None:
            time.sleep(1)
        return outcome[0]


def _living_ids() -> list[str]:
    with transaction() as db:
        return [worker.id for worker in workers.living(db)]


def _end(process: BaseProcess) -> int | None:
    assert process.pid is not None
    process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.join()
    status = process.exitcode
    process.close()
    return status


def _probe(device: str) -> tuple[str, str, str | None]:
    """The device's name, description and warning, from another process: the supervisor loads no torch."""
    if device == "cpu":
        return device, device, None
    answers, answer = processes.Pipe(duplex=False)
    process = processes.Process(target=child.describe_device, args=(device, answer))
    process.start()
    answer.close()
    probed = answers.recv()
    process.join()
    if isinstance(probed, Refusal):
        raise probed
    return probed
