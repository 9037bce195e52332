"""A refusal, an expired sign-in or a reload costs nothing that was typed."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from conceptloop.app.accounts.records import Token
from conceptloop.app.database import now, transaction
from tests.support.clients import anonymous_client, client_of, new_user, session_of
from tests.support.jobs import bare_project
from tests.support.live import Server, assert_accessible, open_page

AS_FORM = {"Conceptloop-Form": "1"}
PASSWORD = "correct horse battery"


@pytest.fixture
def live(home):
    with Server("serve", "--no-worker") as server:
        yield server


def expire_sessions():
    with transaction() as db:
        db.execute(update(Token).filter_by(purpose="session").values(expires_at=now()))


def shown_secret(response):
    return re.search(r'id="(?:link|token)" value="([^"]+)"', response.text)[1]


def test_each_bad_value_is_named_in_plain_words(client):
    response = client.post("/account/tokens", data={"days": "soon"}, headers=AS_FORM)
    assert response.status_code == 422
    assert response.json()["problems"] == [
        {"field": "name", "message": "Fill this in."},
        {"field": "days", "message": "This should be a whole number."},
    ]


def test_an_error_page_has_a_heading_and_a_way_back_that_stays_on_this_site(client):
    page = client.post("/account/name", data={"name": " "}, headers={"Referer": "http://127.0.0.1/account"})
    assert "<h1>That did not work</h1>" in page.text and 'href="http://127.0.0.1/account"' in page.text
    assert "Go back" not in client.get("/nowhere", headers={"Referer": "http://127.0.0.1.example/"}).text


@pytest.mark.parametrize(
    "action", ["/people/invitations", "/projects/{project}/people/invitations", "/people/{person}/reset"]
)
def test_reloading_the_page_of_a_new_link_neither_ends_it_nor_makes_another(client, action):
    project = bare_project()
    made = client.post(action.format(project=project.id, person=new_user("Ana").id), data={"note": "Ana"})
    assert made.request.method == "GET"
    link = shown_secret(made)

    assert link not in client.get(made.url).text
    assert anonymous_client().get(link).status_code == 200
    waiting = [client.get(f"/api{base}/invitations").json() for base in ("", f"/projects/{project.id}")]
    assert sum(map(len, waiting)) == action.endswith("invitations")


def test_reloading_the_page_of_a_new_token_makes_no_other(client):
    made = client.post("/account/tokens", data={"name": "script"})
    assert shown_secret(made) not in client.get(made.url).text
    script = {"Authorization": f"Bearer {shown_secret(made)}"}
    assert len(anonymous_client().get("/api/me/tokens", headers=script).json()) == 1


def test_a_form_keeps_its_input_through_a_refusal_a_cut_a_reload_and_another_form(page):
    new_user("Ana")
    page.goto("/account")
    name, purpose = page.get_by_label("Shown beside"), page.get_by_label("What is it for?")
    save = page.get_by_role("button", name="Save the name")
    purpose.fill("nightly")
    page.get_by_label("Expires in").select_option("365")
    name.fill("ana")
    save.click()
    expect(page.locator("label", has=name).get_by_role("alert")).to_contain_text("already called ana")
    expect(name).to_have_value("ana")
    expect(name).to_be_focused()
    assert_accessible(page)

    page.context.set_offline(True)
    name.fill("Ana  B")
    save.click()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.context.set_offline(False)

    page.reload()
    expect(name).to_have_value("Ana  B")
    save.click()
    expect(page.get_by_text("Your name is saved")).to_be_visible()
    expect(name).to_have_value("Ana B")  # as saved, and not its draft
    expect(purpose).to_have_value("nightly")
    expect(page.get_by_label("Expires in")).to_have_value("365")

    page.get_by_role("button", name="Make a token").dblclick()
    expect(page.get_by_role("heading", name="Your new token")).to_be_visible()
    expect(page.get_by_role("rowheader", name="nightly")).to_have_count(1)
    expect(purpose).to_have_value("")


def test_an_expired_sign_in_is_renewed_in_place_and_the_form_is_sent(browser, live):
    user = new_user("Ana")
    client_of(user).put("/api/me/password", json={"new": PASSWORD})
    with open_page(browser, live, user) as page:
        page.goto("/account")
        page.get_by_label("Shown beside").fill("Ana B")
        expire_sessions()
        page.get_by_role("button", name="Save the name").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_label("Password").fill("wrong")
        page.keyboard.press("Enter")
        expect(dialog.get_by_role("alert")).to_contain_text("do not match")
        assert_accessible(page)
        dialog.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="Ana B")).to_be_visible()


def test_an_administrator_without_a_password_is_warned_and_can_get_back_in(page, live):
    page.goto("/people")
    page.get_by_label("Who is it for?").fill("Ana")
    expire_sessions()
    page.get_by_role("button", name="Make a link").click()
    expect(page.get_by_role("dialog")).to_contain_text("conceptloop sign-in")
    page.context.add_cookies([{"name": "conceptloop_session", "value": session_of(), "url": live.url}])
    page.get_by_role("button", name="I am signed in again").click()
    expect(page.get_by_role("heading", name="The invitation for Ana")).to_be_visible()

    page.goto(page.get_by_label("The link", exact=True).input_value())
    questions = []
    page.once("dialog", lambda question: (questions.append(question.message), question.dismiss()))
    page.get_by_role("button", name="I am not admin").click()
    assert "has no password" in questions[0]
    page.reload()
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="I am not admin").click()
    expect(page.get_by_label("Choose a password")).to_be_visible()


def test_a_bad_value_opens_its_fold_and_a_file_that_is_no_image_is_named_on_its_page(browser, flagged):
    with Server("serve", "--no-worker") as live, open_page(browser, live) as page:
        page.goto("/projects/1/runs")
        fold, rate = page.get_by_text("Advanced", exact=True), page.get_by_label("Learning rate")
        fold.click()
        rate.fill("0")
        fold.click()
        page.locator("form.retrain").get_by_role("button", name="Retrain").click()
        expect(page.locator("label", has=rate).get_by_role("alert")).to_have_text(
            "This should be greater than 0."
        )
        expect(rate).to_be_focused()
        page.reload()
        expect(rate).to_be_visible()
        expect(rate).to_have_value("0")
        rate.fill("2")  # which the browser itself refuses
        fold.click()
        page.locator("form.retrain").get_by_role("button", name="Retrain").click()
        expect(rate).to_be_focused()

        page.goto("/projects/1/try")
        page.locator("[type=file]").set_input_files(
            {"name": "a.txt", "mimeType": "text/plain", "buffer": b"a"}
        )
        expect(page.locator("form").get_by_role("alert")).to_contain_text("“a.txt” is not an image")
