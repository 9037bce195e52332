"""With no Docker engine to count on, the compose file's commands and settings run as plain processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from benchmarks.services import free_port, until
from tests.support.homes import using
from tests.support.live import CONCEPTLOOP, Process

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_there_is_no_default_password_no_root_user_and_no_service_without_a_health_check():
    assert set(re.findall(r"\$\{POSTGRES_PASSWORD(..)", str(SERVICES))) == {":?"}
    assert "ports" not in SERVICES["postgres"]
    assert re.findall(r"^USER (\w+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["conceptloop"]
    assert all("healthcheck" in service for service in SERVICES.values())


def test_the_services_come_up_healthy_and_a_project_goes_through_them(postgres, user_files, tmp_path):
    port, database = free_port(), postgres.new_database().partition("@")[2]
    (tmp_path / "storage").mkdir()
    on_this_host = {
        "postgres:5432/conceptloop": database,
        "/storage": str(tmp_path / "storage"),
        "0.0.0.0": "127.0.0.1",
        "8000": str(port),
    }

    def local(text):
        text = re.sub(r"\$\{\w+:[-?](.*)\}", r"\1", text)
        return re.sub("|".join(map(re.escape, on_this_host)), lambda match: on_this_host[match[0]], text)

    def healthy(name):
        _, program, *arguments = map(local, SERVICES[name]["healthcheck"]["test"])
        command = {"python": [sys.executable], "conceptloop": CONCEPTLOOP}[program]
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        return subprocess.run([*command, *arguments], env=environment, capture_output=True).returncode == 0

    assert SERVICES["server"]["environment"] == SERVICES["worker"]["environment"]
    variables = {name: local(value) for name, value in SERVICES["server"]["environment"].items()}
    with (
        using(CONCEPTLOOP_HOME=tmp_path, **variables),
        Process(*map(local, SERVICES["server"]["command"])) as server,
    ):
        link = server.wait_for(r"(http://localhost\S+/sign-in/\S+)\n")[1]
        until(lambda: healthy("server"), "a healthy server")
        assert not healthy("worker")

        with Process(*SERVICES["worker"]["command"]) as worker, httpx.Client(trust_env=False) as browser:
            worker.wait_for("worker ready")
            assert healthy("worker")
            subprocess.run([*CONCEPTLOOP, "create", "parts", *map(str, user_files.options)], check=True)
            assert "parts" in browser.get(link, follow_redirects=True).text
            assert "job started" in worker.log.read_text()
    assert any((tmp_path / "storage").iterdir())
