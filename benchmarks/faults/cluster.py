"""Postgres, S3, two servers and three workers, all on loopback. Each process has a home of its own."""

import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.faults.relay import Relay
from benchmarks.services import S3, Postgres, free_port, listening, postgres_programs, until


class Node:
    def __init__(self, home: Path, *arguments: str) -> None:
        self.home, self.arguments = home, arguments
        self.start()

    def start(self) -> None:
        with self.home.with_suffix(".log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "conceptloop.app", *self.arguments],
                env=os.environ | {"CONCEPTLOOP_HOME": str(self.home)},
                stdout=log,
                stderr=log,
            )

    def family(self) -> list[psutil.Process]:
        """The process and all that it started. A job's process is a worker's grandchild."""
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def kill(self) -> None:
        """`kill -9` of this one process: what it started is left to notice by itself."""
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in self.family():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


class Cluster:
    """Sets this process's environment too, so that the run can read the records for itself."""

    def __init__(self, stack: ExitStack, folder: Path, takeover: float) -> None:
        programs = postgres_programs()
        if programs is None:
            raise SystemExit("The fault run needs Postgres's server programs.")
        self.postgres = Postgres(programs)
        stack.callback(self.postgres.close)
        s3 = S3()
        stack.callback(s3.close)
        self.relay = Relay(s3.port)

        for name in [name for name in os.environ if name.startswith(("CONCEPTLOOP_", "AWS_"))]:
            del os.environ[name]
        os.environ |= s3.new_bucket() | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.relay.port}",
            "CONCEPTLOOP_HOME": str(folder / "driver"),
            "CONCEPTLOOP_DATABASE_URL": self.postgres.new_database(),
            "CONCEPTLOOP_TAKEOVER_SECONDS": str(takeover),
            "CONCEPTLOOP_DEVICE": "cpu",
            "OMP_NUM_THREADS": "1",
        }

        ports = [free_port(), free_port()]
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        self.servers = [
            Node(folder / f"server-{port}", "serve", "--no-worker", f"--port={port}") for port in ports
        ]
        self.workers = [Node(folder / f"worker-{number}", "worker") for number in range(3)]
        for node in self.servers + self.workers:
            stack.callback(node.close)
        until(lambda: all(map(listening, ports)), "the servers")
