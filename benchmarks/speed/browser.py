"""The loop in Chromium. The times include Playwright's own, some tens of milliseconds an action."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, sync_playwright

from benchmarks.speed.bench import PATIENCE, Bench, Client, Home, duration
from benchmarks.speed.inputs import Case, Files

CLICK = "Click to verdict"
_PAGES = {
    "results": "runs/1",
    "report": "runs/1/report",
    "images": "images",
    "models": "models",
    "check": "checks/1",
    "page for pointing": "point",
}
_DRAWN = """() => {
  const shown = [...document.querySelectorAll(".step:not([hidden]) .example:not([hidden]) concept-overlay")];
  return shown.length && shown.every((overlay) => overlay.dataset.state === "ready");
}"""
# Measured in the page, from the click to the frame after the next concept's examples are drawn.
_NEXT = f"""async () => {{
  const step = document.querySelector(".step:not([hidden])"), began = performance.now();
  step.querySelector("[data-action=next]").click();
  do await new Promise(requestAnimationFrame); while (!step.hidden || !({_DRAWN})());
  await new Promise(requestAnimationFrame);
  return (performance.now() - began) / 1000;
}}"""


def by_browser(bench: Bench, case: Case) -> None:
    browser_loop(bench.home(), bench.files(case))


def browser_loop(home: Home, files: Files) -> None:
    bench, archive = home.bench, files.zipped()
    with home.server() as client, _page(client) as page:
        with bench.step("Open “New project”"):
            page.goto("/projects/new")
        page.get_by_label("Choose a zip or files").set_input_files(archive)
        page.get_by_label("Choose the weights").set_input_files(files.weights)
        page.get_by_text("Class order and preprocessing").click()
        for name, value in files.typed.items():
            page.fill(f"input[name={name}]", value)
        page.get_by_label("Project name").fill("speed")
        with bench.step("Upload"):
            page.get_by_role("button", name="Create project").click()
            page.wait_for_url("**/projects/1")
        with bench.step("Import, to the accuracy on screen"):
            _wait_for(page, "table.confusion")
        with bench.step("Until the first concept is on screen"):
            page.goto("/projects/1/review")
            _wait_for(page, "#review")
            page.wait_for_function(_DRAWN)
        with bench.step("The rest, while the expert reviews"):
            client.wait_until_idle()
        with bench.step("Answer, to “Saved”"):
            page.get_by_role("button", name="Should not matter").click()
            _wait_for(page, "[data-when=saved]")
        bench.note("The next concept appears", duration(page.evaluate(_NEXT)))
        page.get_by_role("link", name="Finish and retrain").click()
        with bench.step(CLICK):
            page.get_by_role("button", name="Retrain").click()
            _wait_for(page, ".verdict")
        bench.note("Verdict", page.inner_text("h1"))
        with bench.step("Download the weights"):
            with page.expect_download() as download:
                page.get_by_role("link", name="Download the weights").click()
            download.value.path()
        page.goto("/projects/1/models")
        page.get_by_label("Choose the weights").set_input_files(
            {"name": "student.safetensors", "mimeType": "", "buffer": download.value.path().read_bytes()}
        )
        with bench.step("Upload other weights, to their check"):
            page.get_by_role("button", name="Check it").click()
            _wait_for(page, ".verdict")
        for name, address in _PAGES.items():
            with bench.step(f"Open the {name}"):
                page.goto(f"/projects/1/{address}")


def _wait_for(page: Page, selector: str) -> None:
    """Or for the error of the job that the page shows."""
    failure = page.locator("job-progress [data-part=error]:visible")
    page.locator(f"{selector}:visible").or_(failure).first.wait_for()
    if failure.count():
        raise RuntimeError(failure.inner_text())


@contextmanager
def _page(client: Client) -> Iterator[Page]:
    origin = str(client.base_url)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        context = chromium.new_context(base_url=origin)
        context.add_cookies(
            [{"name": name, "value": value, "url": origin} for name, value in client.cookies.items()]
        )
        context.set_default_timeout(1000 * PATIENCE)
        yield context.new_page()
