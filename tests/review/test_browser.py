"""The review in Chromium. Its jobs run in the test's process, which has torch loaded already."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from conceptloop.app.database import transaction
from conceptloop.app.review.records import Concept
from tests.review.helpers import Reviewing, current_decisions, largest
from tests.support.clients import new_user, run_jobs
from tests.support.live import Server, assert_accessible, open_page

TABLET = {"viewport": {"width": 820, "height": 1180}, "has_touch": True}
# Playwright's routes miss the request that a page sends as it closes.
SAVES_FAIL = """const send = fetch;
    const fails = (address) => address.endsWith("/ratings") && !window.mended;
    fetch = (address, options) => fails(address) ? Promise.reject() : send(address, options)"""


@pytest.fixture(scope="module")
def server(homes, extracted_home):
    """The tests share one project, each with a reviewer of its own."""
    with homes.new(copy_of=extracted_home), Server("serve", "--no-worker") as server:
        yield server


@pytest.fixture
def person(server, request):
    return Reviewing(new_user(request.node.name[5:45], project_id=1))


def step(page):
    return page.locator(".step:visible")


def click_and_run(page, button):
    with page.expect_response(lambda response: response.status == 202):
        button.click()
    run_jobs()


def brightness(overlay, x, y):
    """Of the drawn picture, at a place given in shares of its sides."""
    script = """(canvas, [x, y]) => canvas.getContext("2d")
        .getImageData(x * canvas.width, y * canvas.height, 1, 1).data.slice(0, 3).reduce((a, b) => a + b)"""
    return overlay.locator("canvas").evaluate(script, [x, y])


def test_the_whole_review_works_from_the_keyboard_and_resumes(browser, server, person):
    first, second, *rest = due = [concept["id"] for concept in person.concepts() if not concept["folded"]]
    with open_page(browser, server, person.user) as page:
        page.goto("/projects/1")
        expect(step(page)).to_contain_text("Once you have answered")
        page.keyboard.press("n")
        page.keyboard.type("Mark 1")  # in a field, these are letters and not shortcuts
        page.keyboard.press("Enter")
        page.keyboard.press("1")
        expect(step(page)).to_contain_text(re.compile(r"changes \d+% of decisions"))
        expect(step(page).get_by_text("Saved", exact=True)).to_be_visible()
        page.keyboard.press("z")
        expect(page.locator("#zoom")).to_be_visible()
        for key in "ArrowRight", "+":
            page.keyboard.press(key)
        expect(page.locator("#zoom concept-overlay")).to_have_attribute("data-state", "ready")
        page.keyboard.press("Escape")
        page.keyboard.press("m")
        expect(step(page).locator(".example:visible")).to_have_count(8)

        page.goto("/projects/1/review")
        expect(step(page)).to_have_id(f"concept-{second}")
        for key in ["f", "ArrowRight"] + ["u", "j"] * len(rest):
            page.keyboard.press(key)
        expect(step(page)).to_contain_text("Thank you")
        assert_accessible(page)
    given = [person.concept(concept_id)["mine"] for concept_id in due]
    assert [mine["answer"] for mine in given] == [0, "fine"] + ["unsure"] * len(rest)
    assert person.concept(first)["name"] == "Mark 1"


def test_an_answer_that_fails_to_save_is_shown_kept_and_sent_later(browser, server, person):
    with open_page(browser, server, person.user) as page:
        page.add_init_script(SAVES_FAIL)
        page.goto("/projects/1/review")
        step(page).get_by_role("button", name="Hardly matters").click()
        step(page).get_by_label("Comment").fill("Written while the server was away")
        expect(page.get_by_role("alert")).to_contain_text("Your answer is kept on this device")
        expect(step(page).get_by_text("Not saved yet")).to_be_visible()

        page.reload()
        expect(step(page).get_by_role("button", name="Hardly matters")).to_have_attribute(
            "aria-pressed", "true"
        )
        page.get_by_role("link", name="Finish").click()
        expect(step(page).get_by_text("Waiting until every answer is saved")).to_be_visible()
        assert person.concepts()[0]["mine"] is None

        page.evaluate("window.mended = true")
        expect(step(page).get_by_role("table")).to_contain_text("Hardly matters")
        expect(page.get_by_role("alert")).to_be_hidden()
    mine = person.concepts()[0]["mine"]
    assert (mine["answer"], mine["comment"]) == (0.25, "Written while the server was away")


def test_the_spotlight_lies_on_the_mask_and_neither_looks_nor_the_next_concept_need_a_request(
    browser, server, person
):
    first = person.concepts()[0]
    region = person.region(first, first["examples"][0]["image_id"])
    y, x = (np.argwhere(region).mean(0) + 0.5) / len(region)
    with open_page(browser, server, person.user) as page:
        page.goto("/projects/1/review", wait_until="networkidle")
        overlay = step(page).locator(".example concept-overlay").first
        page.wait_for_function(
            """() => [".step:not([hidden])", ".step:not([hidden]) + .step"].every((step) =>
                document.querySelectorAll(`${step} .example [data-state=ready]`).length === 8)"""
        )
        page.context.set_offline(True)
        lit, dimmed = brightness(overlay, x, y), brightness(overlay, 1 - x, 1 - y)
        step(page).get_by_label("Off").check()
        assert brightness(overlay, x, y) == lit and brightness(overlay, 1 - x, 1 - y) > 1.5 * dimmed

        step(page).get_by_role("button", name="Next").click()
        states = (
            step(page)
            .locator(".example:visible concept-overlay")
            .evaluate_all("all => all.map(o => o.dataset.state)")
        )
        assert states == ["ready"] * 8


def test_a_concept_and_its_halo_are_rated_at_once_by_touch(browser, server, person):
    first, second, *_ = (concept["id"] for concept in person.concepts())
    with transaction() as db:
        db.get(Concept, second).surrounds_id = first
    with open_page(browser, server, person.user, **TABLET) as page:
        page.goto("/projects/1/review")
        step(page).locator(f"[name=also][value='{second}']").tap()
        step(page).get_by_role("button", name="Should not matter").tap()
        step(page).get_by_role("button", name="Next").tap()
        expect(step(page)).to_contain_text("This is a halo")
        expect(step(page).locator(".effect")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert_accessible(page)
    assert [person.concept(concept_id)["mine"]["answer"] for concept_id in (first, second)] == [0, 0]


def test_the_image_view_names_the_concept_under_the_pointer(browser, server, person):
    first = person.concepts()[0]
    person.rate(first["id"], 0, name="Paint")
    image_id = first["examples"][0]["image_id"]
    y, x = (np.argwhere(person.region(first, image_id))[0] + 0.5) / 32
    with open_page(browser, server, person.user) as page:
        page.goto("/projects/1/images")
        page.locator("[name=concept_id]").select_option(label="Paint")
        page.get_by_role("button", name="Show").click()
        expect(page.locator(".photos concept-overlay").first).to_have_attribute("data-state", "ready")
        assert_accessible(page)
        page.goto(f"/projects/1/images/{image_id}", wait_until="networkidle")
        box = page.locator("concept-map canvas").bounding_box()
        page.locator("concept-map canvas").hover(position={"x": x * box["width"], "y": y * box["height"]})
        expect(page.locator(".map-label")).to_have_text("Paint")
        assert_accessible(page)


def test_the_engineer_settles_a_dispute(browser, server, person):
    concept_id = person.concepts()[2]["id"]
    person.rate(concept_id, 0, comment="Only the lamp")
    Reviewing().rate(concept_id, 1)
    with open_page(browser, server) as page:
        page.goto("/projects/1/review")
        page.get_by_role("link", name="Agreement").click()
        dispute = page.locator(".dispute", has_text="Only the lamp")
        expect(dispute).to_be_visible()
        assert_accessible(page)
        dispute.get_by_label("Settle as").select_option(label="Hardly matters")
        dispute.get_by_role("button", name="Settle").click()
        expect(dispute).to_be_hidden()
    assert person.concept(concept_id)["revealed"]["answer"] == 0.25


def test_a_brushed_mark_becomes_a_concept_that_can_be_split_and_put_back(browser, server, person):
    with open_page(browser, server, person.user, **TABLET) as page:
        page.goto("/projects/1/point")
        canvas = page.locator("#sheet")
        for image in person.training(label=0)[:3]:
            page.locator(f"#choices [data-image='{image['id']}']").tap()
            y, x = (np.argwhere(person.mark(image["id"])).mean(0) + 0.5) / 32
            box = canvas.bounding_box()
            canvas.tap(position={"x": x * box["width"], "y": y * box["height"]})
        page.reload()
        expect(page.locator("#tally")).to_have_text("3 photos brushed")
        click_and_run(page, page.get_by_role("button", name="Find it everywhere"))
        expect(page.locator("#found-text")).to_contain_text(re.compile(r"[1-9]\d of \d+ “defective”, 0 of"))
        assert_accessible(page)

        keep = page.get_by_role("button", name="Keep it as a concept")
        page.get_by_role("button", name="No", exact=True).first.tap()
        expect(keep).to_be_disabled()  # what would be kept does not hold the correction yet
        page.get_by_role("button", name="Yes").first.tap()
        click_and_run(page, page.get_by_role("button", name="Search again"))
        click_and_run(page, keep)
        expect(step(page)).to_contain_text("pointed at")

        step(page).get_by_text("Not one clear thing?").click()
        click_and_run(page, step(page).get_by_role("button", name="Split it in two"))
        expect(step(page)).to_contain_text("split off")
        step(page).get_by_text("Not one clear thing?").click()
        step(page).get_by_role("button", name="Undo the split").click()
        expect(step(page)).to_contain_text("pointed at")


def flag(page):
    step(page).get_by_role("button", name="Should not matter").click()


def saved(page):
    expect(step(page).get_by_text("Saved", exact=True)).to_be_visible()


def test_a_comment_in_a_second_tab_keeps_the_answer_and_an_offline_one_does_not_beat_a_newer(
    browser, server, person
):
    first = person.concepts()[0]["id"]
    with open_page(browser, server, person.user) as page, open_page(browser, server, person.user) as phone:
        tab = page.context.new_page()
        phone.add_init_script(SAVES_FAIL)
        for each in page, tab, phone:
            each.goto(f"/projects/1/review#concept-{first}")
        step(phone).get_by_role("button", name="Essential").click()
        expect(step(phone).get_by_text("Not saved yet")).to_be_visible()
        step(page).get_by_label("Name of concept").fill("Paint")
        flag(page)
        saved(page)
        step(tab).get_by_label("Comment").fill("From the other tab")
        expect(step(page).get_by_label("Comment")).to_have_value("From the other tab")

        phone.evaluate("window.mended = true")
        expect(phone.locator("#refusal")).to_contain_text("newer answer on another device")
        expect(step(phone).locator(".choice[aria-pressed=true]")).to_contain_text("Should not matter")
    mine = person.concept(first)["mine"]
    assert (mine["answer"], mine["name"], mine["comment"]) == (0, "Paint", "From the other tab")


def test_an_answer_left_waiting_by_version_0_1_is_sent(browser, server, person):
    first = person.concepts()[0]["id"]
    with open_page(browser, server, person.user) as page:
        page.goto("/projects/1/review")
        key = f"conceptloop/{page.locator('#review').get_attribute('data-owner')}/{first}"
        page.evaluate("""key => localStorage[key] = '{"answer": 0, "name": "", "comment": "old"}'""", key)
        page.reload()
        saved(page)
    assert [person.concept(first)["mine"][field] for field in ("answer", "comment")] == [0, "old"]


def test_a_split_and_the_pictures_sit_out_a_cut_in_the_network(browser, server, person):
    whole = largest(person)["id"]
    with open_page(browser, server, person.user) as page:
        page.route("**/picture", lambda route: route.abort())
        page.goto(f"/projects/1/review#concept-{whole}")
        overlay = step(page).locator(".example concept-overlay").first
        expect(overlay).to_have_attribute("data-state", "failed")
        page.unroute("**/picture")
        expect(overlay).to_have_attribute("data-state", "ready")

        step(page).get_by_text("Not one clear thing?").click()
        with page.expect_response(lambda response: response.status == 202):
            step(page).get_by_role("button", name="Split it in two").click()
        page.context.set_offline(True)
        expect(step(page)).to_contain_text("This page keeps trying")
        run_jobs()
        page.context.set_offline(False)
        expect(step(page)).to_contain_text("split off")


def test_a_stale_page_says_so_and_taking_back_asks_and_can_be_reversed(browser, server, person):
    engineer = Reviewing()
    *_, one, other = sorted(concept["id"] for concept in person.concepts() if concept["origin"] == "extract")
    with open_page(browser, server, person.user, viewport={"width": 1280, "height": 800}) as page:
        page.goto(f"/projects/1/review#concept-{one}")
        expect(page.get_by_role("link", name="Finish")).to_be_in_viewport(ratio=1)
        [merged] = engineer.make("/merges", concept_ids=[one, other])["concept_ids"]
        engineer.rate(merged, 0, comment="A sticker")
        flag(page)
        expect(page.locator("#refusal")).to_contain_text("has been merged into")
        expect(page.locator("#stale")).to_be_visible()
        expect(step(page).get_by_text("Saved", exact=True)).to_be_hidden()
        assert_accessible(page)

        page.keyboard.press("a")
        step(page).locator(f"[href='#concept-{merged}']").click()
        expect(step(page)).to_have_id(f"concept-{merged}")
        step(page).get_by_text("Not one clear thing?").click()
        step(page).get_by_role("button", name="Undo the merge").click()
        expect(page.locator("#question")).to_contain_text("will stop counting")
        page.get_by_role("button", name="Take it back anyway").click()
        expect(step(page)).to_have_id(f"concept-{one}")

        page.get_by_role("link", name="Finish").click()
        step(page).get_by_role("button", name="Bring back").last.click()
        expect(step(page)).to_have_id(f"concept-{merged}")
    assert current_decisions()[merged].flagged


def test_a_waiting_reviewer_gets_the_new_concepts_by_themselves(browser, server, person):
    Reviewing().post("/extractions", count=3).raise_for_status()
    with open_page(browser, server, person.user) as page:
        page.goto("/projects/1/review")
        expect(page.get_by_text("No worker is running")).to_be_visible()
        assert_accessible(page)
        run_jobs()
        expect(step(page)).to_contain_text("Is this a valid reason")
