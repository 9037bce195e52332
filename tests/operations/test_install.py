"""Conceptloop as users get it: installed, away from the checkout."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import pytest

from benchmarks.services import until
from tests.support.live import Server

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


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_from_an_install(source, home, tmp_path):
    program = install(source(tmp_path / "dist"), tmp_path / "venv")
    (tmp_path / "conceptloop.worker.py").write_text("raise SystemExit('a module of the user was imported')")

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
