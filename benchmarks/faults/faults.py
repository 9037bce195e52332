"""The faults. Those aimed at a worker wait until one is running a job of the right kind."""

import random
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import psutil
from sqlalchemy import select

from benchmarks.faults.backups import Backups
from benchmarks.faults.cluster import Cluster, Node
from benchmarks.services import until
from conceptloop.app.database import now, transaction
from conceptloop.app.jobs.records import Job, Worker


@dataclass(frozen=True)
class Loss:
    """The moment at which an attempt lost its worker."""

    job_id: int
    attempt: int
    at: datetime


class Faults:
    def __init__(
        self, cluster: Cluster, backups: Backups, later: Executor, *, seed: int, takeover: float
    ) -> None:
        self.losses: list[Loss] = []
        self.exits: list[str] = []
        self.recoveries: list[Future[None]] = []
        self._cluster, self._later, self._takeover = cluster, later, takeover
        self._backups = backups
        self._chance = random.Random(seed)
        self._down: dict[Node, Future[None]] = {}
        self.kinds: dict[str, Callable[[float], None]] = {
            "kill -9 of a worker": self._kill_worker,
            "kill -9 of a retraining": partial(self._kill_job, "retrain"),
            "kill -9 of a check": partial(self._kill_job, "check"),
            "kill -9 of pointing with masks": partial(self._kill_job, "bring"),
            "kill -9 of a backup": self._kill_backup,
            "kill -9 of a server": self._kill_server,
            "frozen worker that wakes": self._freeze_worker,
            "Postgres crash and restart": self._restart_postgres,
            "storage away": self._cut_storage,
        }

    def plan(self, count: int) -> list[tuple[str, float]]:
        """Each kind equally often, in a seeded order, with a number from 0 to 1 that sets its details."""
        kinds = (list(self.kinds) * count)[:count]
        self._chance.shuffle(kinds)
        return [(kind, self._chance.random()) for kind in kinds]

    def restart_the_exited(self) -> None:
        """None should. It is noted, and started again so that the run can go on."""
        for node in self._cluster.servers + self._cluster.workers:
            if self._is_up(node) and (status := node.process.poll()) is not None:
                self.exits.append(f"{node.home.name}, status {status}")
                node.start()

    def _kill_worker(self, draw: float) -> None:
        worker, job = self._busy_worker(draw)
        worker.kill()
        self.losses.append(Loss(job.id, job.attempt, now()))
        self._recover(worker, 2, worker.start)

    def _kill_job(self, kind: str, draw: float) -> None:
        """And the job that runs beside it, if there is one."""

        def strike() -> bool:
            supervisor, *descendants = self._busy_worker(draw, kind)[0].family()
            with suppress(psutil.NoSuchProcess):  # the job ended just now
                jobs = [process for process in descendants if process.ppid() != supervisor.pid]
                _signal_all(jobs, psutil.Process.kill)
                return bool(jobs)
            return False

        until(strike, "a job's process", 600)

    def _kill_backup(self, draw: float) -> None:
        def strike() -> bool:
            if (process := self._backups.process) is None or process.poll() is not None:
                return False
            time.sleep(3 * draw)
            process.kill()
            return process.wait() < 0

        until(strike, "a backup that is under way", 600)

    def _kill_server(self, draw: float) -> None:
        server = self._cluster.servers[int(draw * 2)]
        until(lambda: self._is_up(server), "the server to be started again")
        server.kill()
        self._recover(server, 1, server.start)

    def _freeze_worker(self, draw: float) -> None:
        """With its jobs, as when a virtual machine is paused: long enough to be taken for dead."""
        # With only one away, another soon has room for its job, which goes to the head of the queue.
        until(lambda: all(map(self._is_up, self._cluster.workers)), "all workers to be back")
        worker, job = self._busy_worker(draw)
        family = worker.family()
        _signal_all(family, psutil.Process.suspend)
        self.losses.append(Loss(job.id, job.attempt, now()))
        self._recover(
            worker, self._takeover * (1.2 + draw / 3), lambda: _signal_all(family, psutil.Process.resume)
        )

    def _restart_postgres(self, draw: float) -> None:
        self._cluster.postgres.stop()
        time.sleep(draw * self._takeover / 6)
        self._cluster.postgres.start()

    def _cut_storage(self, draw: float) -> None:
        self._cluster.relay.cut()
        time.sleep(1 + draw * self._takeover / 2)
        self._cluster.relay.mend()

    def _busy_worker(self, draw: float, kind: str = "retrain") -> tuple[Node, Job]:
        def busy() -> list[tuple[Node, Job]]:
            up = {node.process.pid: node for node in self._cluster.workers if self._is_up(node)}
            lost = {(loss.job_id, loss.attempt) for loss in self.losses}
            running = (
                select(Worker.pid, Job)
                .join(Job, Job.worker_id == Worker.id)
                .filter_by(state="running", kind=kind)
            )
            with transaction() as db:
                rows = db.execute(running.where(Job.fraction > draw / 2).order_by(Job.id)).all()
            return [(up[pid], job) for pid, job in rows if pid in up and (job.id, job.attempt) not in lost]

        found = until(busy, "a running job", 600)
        return found[int(draw * 1000) % len(found)]

    def _is_up(self, node: Node) -> bool:
        return node not in self._down or self._down[node].done()

    def _recover(self, node: Node, seconds: float, action: Callable[[], None]) -> None:
        """What a service manager would do. Meanwhile the next faults strike."""

        def wait_and_act() -> None:
            time.sleep(seconds)
            action()

        self._down[node] = self._later.submit(wait_and_act)
        self.recoveries.append(self._down[node])


def _signal_all(processes: list[psutil.Process], send: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            send(process)
