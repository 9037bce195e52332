"""Real processes, and a real browser."""

import re
import shutil
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from benchmarks.services import until
from conceptloop.app.accounts import access
from conceptloop.app.settings import settings
from tests.support.clients import session_of
from tests.support.homes import missing

CONCEPTLOOP = [sys.executable, "-m", "conceptloop.app"]
AXE = Path(__file__).with_name("axe-core") / "axe.min.js"
PATIENCE = 120_000  # milliseconds; it only keeps a failure from hanging


class Process:
    """A `conceptloop` command in the background, in the current home."""

    def __init__(self, *arguments, command=CONCEPTLOOP, **options):
        self.log = settings().home / f"{arguments[0]}-{uuid.uuid4().hex[:6]}.log"
        with self.log.open("wb") as log:
            self.popen = subprocess.Popen([*command, *map(str, arguments)], stdout=log, stderr=log, **options)

    def wait_for(self, pattern):
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log.read_text())
            assert match or not ended, self.log.read_text()
            return match

        return until(found, pattern)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.terminate()
        try:
            self.popen.wait(30)
        finally:
            self.popen.kill()
            print(self.log.read_text()[-5000:])  # pytest shows this if the test failed


class Server(Process):
    """`with Server() as live`, or `Server("serve", "--no-worker")`, or `Server("demo")`."""

    def __init__(self, *arguments, port=0, **options):
        super().__init__(*(arguments or ["serve"]), "--port", port, **options)
        self.link, self.url = self.wait_for(r"((http://[\d.:]+)/sign-in/\S+)\n").groups()

    def client(self, user=None):
        cookies = {access.COOKIE: session_of(user)}
        return httpx.Client(base_url=self.url, cookies=cookies, timeout=120, trust_env=False)


@pytest.fixture
def live(home):
    """A server with its worker."""
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """Not for the session, since Playwright keeps an event loop running in the test's thread."""
    from playwright.sync_api import expect, sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium on the PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield chromium
        chromium.close()


@contextmanager
def open_page(browser, live, user=None, *, signed_in=True, **options):
    """A page of its own browser profile. A script error, or a breach of the CSP, fails the test."""
    context = browser.new_context(base_url=live.url, **options)
    context.set_default_timeout(PATIENCE)
    if signed_in:
        context.add_cookies([{"name": access.COOKIE, "value": session_of(user), "url": live.url}])
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    try:
        yield page
    finally:
        context.close()
    assert not errors


@pytest.fixture
def page(browser, live):
    """Signed in as the administrator; `page.goto("/")` works."""
    with open_page(browser, live) as page:
        yield page


def assert_accessible(page):
    """axe-core finds nothing serious, in the light or in the dark."""
    page.wait_for_load_state()
    page.evaluate(AXE.read_text())
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        page.evaluate(
            "document.getAnimations().filter(a => a instanceof CSSTransition).forEach(a => a.finish())"
        )
        violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
        serious = [
            (violation["id"], [node["html"][:200] for node in violation["nodes"][:3]])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]
        assert not serious, f"{page.url} ({scheme}): {serious}"
