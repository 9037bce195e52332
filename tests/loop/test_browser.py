"""The whole loop in Chromium, against a real server and worker."""

import re
import shutil

import pytest
import safetensors.torch
import torch
from fastapi.routing import APIRoute
from playwright.sync_api import expect

from conceptloop.app.layout import feature_modules
from tests.support.live import Server, assert_accessible, open_page
from tests.support.projects import import_project
from tests.support.user import tiny

TABLET = {"viewport": {"width": 768, "height": 1024}, "has_touch": True}


@pytest.fixture(scope="module")
def live(homes, first_run_home, verdict_files):
    """Project 1 has a finished run, and project 2 waits for its review."""
    with homes.new(copy_of=first_run_home):
        import_project(verdict_files, "team", extract=True)
        with Server() as server:
            yield server


def button(page, name):
    return page.get_by_role("button", name=name).first


def link(page, name):
    return page.get_by_role("link", name=name).first


def answer_first_concept(page, answer, name, comment=""):
    step = page.locator(".step:visible")
    step.get_by_label("Name of concept").fill(name)
    step.get_by_label("Comment").fill(comment)
    button(step, answer).click()
    expect(step.get_by_text("Saved", exact=True)).to_be_visible()


def wait_for_verdict(page):
    verdict = page.locator("h1.verdict-word")
    expect(verdict.or_(page.get_by_role("alert"))).to_be_visible()
    assert verdict.is_visible(), page.get_by_role("alert").inner_text()


def figure(page, name):
    return float(page.locator(f"dt:text-is('{name}') + dd").inner_text())


def test_upload_review_retrain_results_and_download(browser, live, verdict_files, tmp_path):
    with open_page(browser, live, signed_in=False) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(live.link)
        link(page, "New project").click()
        archive = shutil.make_archive(tmp_path / "parts", "zip", verdict_files.images)
        page.get_by_label("Choose a zip or files").set_input_files(archive)
        page.get_by_label("Choose the weights").set_input_files(verdict_files.weights)
        page.get_by_label("Architecture").fill(verdict_files.arch)
        page.get_by_text("Class order and preprocessing").click()
        page.get_by_label("Input size").fill(str(verdict_files.size))
        page.get_by_label("Project name").fill("castings")
        button(page, "Create project").click()

        link(page, "Review the concepts").click()
        answer_first_concept(page, "Should not matter", "red mark")
        link(page, "Finish and retrain").click()
        button(page, "Retrain").dblclick()
        expect(page.get_by_role("img", name="Classification loss")).to_be_visible()
        wait_for_verdict(page)

        expect(page.locator(".flags").first).to_contain_text(re.compile("Gone.*red mark", re.DOTALL))
        told = re.search(r"“red mark” changed (\d+)% .* Now it changes (\d+)%", page.inner_text(".headline"))
        assert int(told[1]) > 80
        assert int(told[2]) < int(told[1]) - 50
        assert figure(page, "IAS after") < figure(page, "IAS before")
        assert page.evaluate("Promise.all([...document.images].map(image => image.decode()))")

        with page.expect_download() as download:
            link(page, "Download the weights").click()
        student, teacher = (
            safetensors.torch.load_file(download.value.path()),
            torch.load(verdict_files.weights),
        )
        tiny.build().load_state_dict(student, strict=True)
        assert any(not torch.equal(student[key], teacher[key]) for key in teacher)

        link(page, "All runs").click()
        expect(page.locator("table.runs tbody tr")).to_have_count(1)
        assert [url for url in asked if not url.startswith((live.url, "data:", "blob:"))] == []


def retrain_briefly(page):
    page.goto("/projects/2/runs")
    page.get_by_text("Advanced").click()
    page.get_by_label("Epochs").fill("1")
    button(page, "Retrain").click()
    wait_for_verdict(page)


def test_two_reviewers_disagree_through_to_a_second_round_and_a_signed_report(browser, live, page, tmp_path):
    opinions = {
        "Simulated reviewer A": ("Should not matter", "red mark", "That is paint."),
        "Simulated reviewer B": ("Essential", "red spot", "Every bad part has it."),
    }
    for who, opinion in opinions.items():
        page.goto("/projects/2/people")
        button(page, "Make a link").click()
        with open_page(browser, live, signed_in=False, **TABLET) as tablet:
            tablet.goto(page.get_by_label("The link", exact=True).input_value())
            tablet.get_by_label("Your name").fill(who)
            tablet.get_by_label("Choose a password").fill("a few words in a row")
            button(tablet, "Start").tap()
            expect(tablet).to_have_url(re.compile("/projects/2/review"))
            assert "That is paint." not in tablet.content()
            answer_first_concept(tablet, *opinion)

    page.goto("/projects/2/agreement")
    dispute = page.locator(".dispute")
    for _, _, comment in opinions.values():
        expect(dispute).to_contain_text(comment)
    assert_accessible(page)
    dispute.get_by_label("Settle as").select_option(label="Should not matter")
    dispute.get_by_label("Reason").fill("It is added after inspection.")
    button(dispute, "Settle").click()
    expect(page.get_by_text("Nothing is in dispute")).to_be_visible()

    retrain_briefly(page)
    button(page, "Start round 2").click()
    expect(page.locator(".step:visible .eyebrow").first).to_contain_text("round 2")
    retrain_briefly(page)  # nothing new is rated: the settled flag is still in force
    expect(page.get_by_text("since round 1")).to_be_visible()

    page.get_by_label("Note").fill("For line 2.")
    button(page, "Sign off as").click()
    expect(page.get_by_text("Signed off by")).to_be_visible()
    with page.expect_download() as download:
        link(page, "Report (one HTML file)").click()
    download.value.save_as(tmp_path / "report.html")
    link(page, "All runs").click()
    expect(page.locator(".line li")).to_have_count(3)

    page.context.set_offline(True)
    page.goto((tmp_path / "report.html").as_uri())
    report = page.inner_text("main")
    facts = [*opinions, "That is paint.", "Essential", "Settled: Should not matter", "after inspection"]
    assert [
        fact for fact in [*facts, "round 2", "Signed off by admin", "For line 2."] if fact not in report
    ] == []
    assert page.evaluate("Promise.all([...document.images].map(image => image.decode()))")


def test_new_weights_are_dropped_on_the_models_page_and_get_a_ruling(page, verdict_files):
    page.goto("/projects/1/runs")
    link(page, "Models").click()
    button(page, "Check it").click()
    expect(page.get_by_role("alert")).to_contain_text("Choose the weights")
    page.get_by_label("Choose the weights").set_input_files(verdict_files.weights)
    button(page, "Check it").click()
    expect(page.locator("h1.verdict-word")).to_have_text("Fails")
    expect(page.locator(".flags").first).to_contain_text(re.compile("Remains.*red mark", re.DOTALL))


def test_a_page_that_shows_an_earlier_judgement_cannot_sign(live, page):
    page.goto("/projects/1/runs/1")
    live.client().patch("/api/projects/1/runs/1", json={"budget": 0.2}).raise_for_status()
    page.get_by_label("Note").fill("Good to deploy")
    button(page, "Sign off as").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was signed")
    expect(page.get_by_label("Note")).to_have_value("Good to deploy")


def test_the_end_of_a_run_leaves_the_advanced_form_as_typed(live, page):
    client = live.client()
    started = client.post("/api/projects/1/runs", json={"epochs": 500}).json()
    page.goto("/projects/1/runs")
    page.get_by_text("Advanced").click()
    page.get_by_label("Setting").select_option("head")
    page.get_by_label("Epochs").fill("7")
    client.post(f"/api/jobs/{started['job_id']}/cancel")
    expect(page.locator("table.runs")).to_contain_text("Cancelled")
    expect(page.get_by_label("Epochs")).to_have_value("7")
    expect(page.get_by_text("The head alone seldom repairs")).to_be_visible()


def test_a_phone_shows_both_models_in_the_check(browser, live):
    with open_page(browser, live, viewport={"width": 360, "height": 740}) as page:
        page.goto("/projects/1/runs/1")
        for cell in page.locator(".groups .interval, .reliance dd").all():
            box = cell.bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= 360
        assert page.locator(".groups .interval.student").count() >= 4


def page_addresses(router):
    """Every address that takes no secret, with 1 for each id."""
    for route in router.routes:
        if not isinstance(route, APIRoute):
            yield from page_addresses(route.original_router)
        elif "GET" in route.methods and "{" not in (address := re.sub(r"{\w+_id}", "1", route.path)):
            yield address


def test_every_page_is_accessible_and_fits_a_tablet(browser, live):
    client = live.client()
    addresses = [address for module in feature_modules("pages") for address in page_addresses(module.router)]
    answers = {address: client.get(address, follow_redirects=True) for address in addresses}
    assert not [address for address, answer in answers.items() if answer.is_server_error]
    # Some pages are only for a kind of record that number 1 is not.
    pages = [address for address, answer in answers.items() if answer.is_success and "<html" in answer.text]
    assert {
        "/",
        "/projects/1/review",
        "/projects/1/runs/1",
        "/projects/1/runs/1/report",
        "/projects/1/models",
    } <= {*pages}
    with open_page(browser, live, **TABLET) as page:
        for address in pages:
            assert page.goto(address).ok, address
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
            assert_accessible(page)
