"""Outlining and bringing masks in Chromium. The jobs run in the test's process."""

import os

import pytest
from playwright.sync_api import expect

from tests.pointing.test_brought import save
from tests.pointing.truth import ring, training
from tests.review.helpers import Reviewing
from tests.support.clients import new_user, run_jobs
from tests.support.live import Server, assert_accessible, open_page


@pytest.fixture(scope="module")
def server(homes, extracted_home):
    with homes.new(copy_of=extracted_home), Server("serve", "--no-worker") as server:
        yield server


def then_run(page, act):
    with page.expect_response(lambda response: response.status == 202):
        act()
    run_jobs()


def drag(page, *places):
    page.locator("#sheet").scroll_into_view_if_needed()
    box = page.locator("#sheet").bounding_box()
    for number, (x, y) in enumerate(places):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
        if not number:
            page.mouse.down()
    page.mouse.up()


def test_a_box_snaps_the_worst_is_corrected_and_one_click_flags_the_rest(browser, server):
    person = Reviewing(new_user("Outliner", project_id=1))
    with open_page(browser, server, person.user) as page:
        page.goto("/projects/1/point?subject=1", wait_until="networkidle")
        then_run(page, lambda: drag(page, (0.05, 0.05), (0.95, 0.95)))
        expect(page.locator("#snapped concept-overlay")).to_have_attribute("data-state", "ready")
        assert_accessible(page)

        flag = page.get_by_role("button", name="Everything else should not matter")
        page.get_by_role("button", name="Fix it").first.click()
        page.get_by_text("Not this").click()
        with page.expect_request("**/searches") as asked:
            then_run(page, lambda: drag(page, (0.03, 0.03), (0.1, 0.03)))
        assert len(asked.value.post_data_json["corrections"]) == 1
        expect(flag).to_be_enabled()
        page.reload()
        expect(page.locator("#tally")).to_have_text("2 photos outlined")
        then_run(page, flag.click)
        expect(page.locator(".step:visible")).to_contain_text("all but the subject")
    assert [c["mine"]["answer"] for c in person.concepts() if c["origin"] == "outside"] == [0]


def test_a_folder_of_masks_is_dropped_on_the_page(browser, server, tmp_path):
    engineer = Reviewing()
    save(tmp_path / "masks", {image.path: ring(engineer, image.id) for image in training()[::12]})
    with open_page(browser, server) as page:
        page.goto("/projects/1/point")
        page.get_by_role("link", name="Bring masks").click()
        assert_accessible(page)
        page.locator("[webkitdirectory]").set_input_files(os.fspath(tmp_path / "masks"))
        page.get_by_label("Name of the concept").fill("Ring")
        page.get_by_role("button", name="Make the concept").click()
        page.wait_for_url("**/brought?job=*")
        run_jobs()
        page.get_by_role("link", name="See it in the review").click()
        expect(page.locator(".step:visible")).to_contain_text("from your masks")
    assert [c["name"] for c in engineer.concepts() if c["origin"] == "brought"] == ["Ring"]
