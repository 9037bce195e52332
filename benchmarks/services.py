"""A throwaway Postgres and S3 server on loopback, for the tests and the fault run."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import httpx
import psycopg

T = TypeVar("T")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition: Callable[[], T | None], what: str, seconds: float = 120) -> T:
    """Wait for something true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return outcome


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def postgres_programs() -> Path | None:
    """Debian keeps them off the PATH."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, programs: Path) -> None:
        self.programs = programs
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="conceptloop-postgres-"))
        self.owner = "postgres" if os.geteuid() == 0 else None  # Postgres refuses to run as root
        if self.owner:
            shutil.chown(self.folder, self.owner)
        self._run(
            "initdb", "--username=conceptloop", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )
        self.start()

    def start(self) -> None:
        # Without fsync only a crash of the whole machine loses data, and nothing here stages one.
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self) -> None:
        """As in a crash: the next start replays the write-ahead log."""
        self._run("pg_ctl", "stop", "--mode=immediate")

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def new_database(self, copy_of: str = "template0") -> str:
        """Returns its URL. `copy_of` is a name or a URL."""
        name, server = f"d{uuid.uuid4().hex}", f"postgresql://conceptloop@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of.rpartition('/')[2]}")
        return f"{server}/{name}"

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self.programs / program), f"--pgdata={self.folder}", *arguments]
        subprocess.run(command, user=self.owner, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)


class S3:
    """moto's server, which keeps its objects in memory."""

    def __init__(self) -> None:
        self.port = free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "moto.server", "--host=127.0.0.1", f"--port={self.port}"]
        self.process = subprocess.Popen(
            command, env=os.environ | self._client(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        until(lambda: listening(self.port), "the S3 server")

    def new_bucket(self) -> dict[str, str]:
        """Returns the variables that point Conceptloop at it."""
        name = uuid.uuid4().hex
        httpx.put(f"{self.endpoint}/{name}", trust_env=False, timeout=60).raise_for_status()
        return {"CONCEPTLOOP_STORAGE": f"s3://{name}/files"} | self._client()

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def _client(self) -> dict[str, str]:
        # With keys given, no client goes looking for them at a cloud's metadata address.
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
        }
