"""Conceptloop as users get it: installed, away from the checkout."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from benchmarks.services import until
from conceptloop.synthetic import write_parts
from tests.support.live import Server
from tests.support.user import tiny

ROOT = Path(__file__).parents[2]


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)  # through an sdist
    return next(folder.glob("*.whl"))


def git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


def install(source, folder):
    """Into a new environment that borrows our dependencies, since torch takes minutes to install."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--no-deps", source], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))  # which does not link the checkout
    return folder / "bin/conceptloop"


def namesakes(folder):
    """A user's own `app` and `worker`, with a factory that needs the first."""
    (folder / "app").mkdir()
    (folder / "app/__init__.py").touch()
    (folder / "app/net.py").write_text(Path(tiny.__file__).read_text())
    (folder / "factory.py").write_text("from app.net import build")
    (folder / "worker.py").write_text("raise SystemExit('a module of the user was imported')")
    return folder


@pytest.mark.slow
def test_an_install_leaves_the_names_app_and_worker_to_the_user(home, tmp_path, monkeypatch):
    program = install(wheel(tmp_path / "dist"), tmp_path / "venv")
    installed = {path.name for path in tmp_path.glob("venv/lib/*/site-packages/*")}
    assert "conceptloop" in installed and not {"app", "worker"} & installed
    write_parts(namesakes(tmp_path) / "photos", 24, size=32)

    arguments = [
        "--images",
        "photos",
        "--arch",
        "factory.py:build",
        "--size",
        "32",
        "--epochs",
        "1",
        "--json",
    ]
    created = subprocess.check_output([program, "create", "parts", *arguments], cwd=tmp_path)
    assert json.loads(created)["images"] == 24

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert b"retrain" in subprocess.check_output([program, "--help"], cwd=tmp_path)
    with Server(command=[program], cwd=tmp_path) as live:
        live.wait_for("worker ready")


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_from_an_install(source, home, tmp_path, monkeypatch):
    program = install(source(tmp_path / "dist"), tmp_path / "venv")
    monkeypatch.setenv("PYTHONPATH", str(namesakes(tmp_path)))

    with (
        Server("demo", command=[program], cwd=tmp_path) as live,
        httpx.Client(base_url=live.url, follow_redirects=True, timeout=60, trust_env=False) as browser,
    ):
        browser.get(live.link).raise_for_status()

        def finished():
            jobs = browser.get("/api/jobs").json()
            assert not [job["error"] for job in jobs if job["error"]]
            return all(job["state"] == "done" for job in jobs)

        until(finished, "the demo's import and extraction", 600)
        assert browser.get("/api/projects/1/review").json()["concepts"]
        for path in ("/projects/1/review", "/static/css/base.css", "/static/vendor/htmx/htmx.min.js"):
            browser.get(path).raise_for_status()

    where = [
        tmp_path / "venv/bin/python",
        "-P",
        "-c",
        "import conceptloop.app.layout as l; print(l.TEMPLATES)",
    ]
    assert subprocess.check_output(where, text=True).startswith(str(tmp_path))
