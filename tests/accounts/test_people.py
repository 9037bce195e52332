import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from conceptloop.app.accounts.records import Invitation
from conceptloop.app.database import now, transaction
from tests.support.clients import anonymous_client, client_of, new_user
from tests.support.homes import using
from tests.support.jobs import bare_project
from tests.support.live import Server, assert_accessible, open_page


@pytest.fixture
def project(home):
    return bare_project("Castings")


def invite(client, project, **fields):
    return client.post(f"/api/projects/{project.id}/invitations", json=fields).json()


def join(url, name="Inspector", password="correct horse battery"):
    guest = anonymous_client()
    return guest, guest.post(url, data={"name": name, "password": password}, follow_redirects=False)


def members(client, project):
    return {one["name"]: one["role"] for one in client.get(f"/api/projects/{project.id}/members").json()}


def test_an_invitation_lets_one_person_into_one_project(client, project):
    url = invite(client, project)["url"]
    assert anonymous_client().get(url).status_code == 200  # a preview does not use it up

    _, response = join(url)
    assert response.headers["location"] == f"/projects/{project.id}"
    assert members(client, project) == {"Inspector": "reviewer"}
    assert join(url, "Second")[1].status_code == 404


def test_a_refused_name_or_password_keeps_the_invitation_and_makes_no_account(client, project):
    url = invite(client, project)["url"]
    assert "already called" in join(url, "ADMIN")[1].text
    assert join(url, " ")[1].status_code == join(url, password="short")[1].status_code == 400
    assert join(url)[1].status_code == 303


def test_revoked_and_expired_invitations_open_nothing(client, project):
    revoked, expired = invite(client, project), invite(client, project)
    assert client.delete(f"/api/projects/{bare_project().id}/invitations/{revoked['id']}").status_code == 404
    assert client.delete(f"/api/projects/{project.id}/invitations/{revoked['id']}").status_code == 204
    assert join(revoked["url"])[1].status_code == 404

    with transaction() as db:
        db.execute(update(Invitation).values(expires_at=now()))
    assert join(expired["url"])[1].status_code == 404
    assert client.get(f"/api/projects/{project.id}/invitations").json() == []


def test_a_projects_engineer_can_give_away_that_project_and_no_more(client, project):
    engineer = client_of(new_user("Engineer", "engineer", project_id=project.id, project_role="engineer"))
    assert "role" in invite(engineer, project, role="administrator")["detail"]

    guest, _ = join(invite(engineer, project, role="engineer")["url"])
    assert members(guest, project)["Inspector"] == "engineer"
    assert guest.get("/api/me").json()["role"] == "reviewer"


def test_accepting_an_invitation_never_lowers_a_role(client, project):
    engineer = client_of(new_user("Engineer", "engineer", project_id=project.id, project_role="engineer"))
    for url in (
        invite(client, project)["url"],
        client.post("/api/invitations", json={"role": "reviewer"}).json()["url"],
    ):
        assert engineer.post(url, follow_redirects=False).status_code == 303
    assert members(client, project) == {"Engineer": "engineer"}
    assert engineer.get("/api/me").json()["role"] == "engineer"


def test_a_removed_engineer_cannot_come_back_through_their_own_invitation(client, project):
    user = new_user("Engineer", "engineer", project_id=project.id, project_role="engineer")
    engineer = client_of(user)
    url = invite(engineer, project, role="engineer")["url"]
    client.delete(f"/api/projects/{project.id}/members/{user.id}")

    assert engineer.post(url).status_code == 404
    assert engineer.get(f"/api/projects/{project.id}/members").status_code == 404


def test_switching_someone_off_ends_their_sessions_for_good(client):
    user = new_user("Leaver")
    session = client_of(user)
    for active in (False, True):
        client.put(f"/api/people/{user.id}", json={"role": "reviewer", "active": active}).raise_for_status()
        assert session.get("/api/me").status_code == 401


def test_the_last_administrator_cannot_step_down(client):
    me = f"/api/people/{client.get('/api/me').json()['id']}"
    assert client.put(me, json={"role": "engineer"}).status_code == 409
    assert client.put(me, json={"role": "administrator", "active": False}).status_code == 409
    new_user("Successor", "administrator")
    assert client.put(me, json={"role": "engineer"}).status_code == 204


def test_links_start_with_the_public_url(client, project):
    with using(CONCEPTLOOP_PUBLIC_URL="http://plant-pc:8000/"):
        assert invite(client, project)["url"].startswith("http://plant-pc:8000/join/")
        assert "QR code" in client.post(f"/projects/{project.id}/people/invitations", data={"note": ""}).text


def test_an_expert_joins_on_a_tablet_and_markup_in_their_name_stays_text(project, browser):
    name, tablet = (
        "<img src=x onerror=alert(1)>",
        {"viewport": {"width": 820, "height": 1180}, "has_touch": True},
    )
    with (
        Server("serve", "--no-worker") as live,
        open_page(browser, live, signed_in=False) as page,
        open_page(browser, live, signed_in=False, **tablet) as expert,
    ):
        page.goto(live.link)
        page.goto(f"/projects/{project.id}/people")
        page.get_by_label("Who is it for?").fill(name)
        page.get_by_role("button", name="Make a link").click()
        expect(page.get_by_text("opens only on this computer")).to_be_visible()
        assert_accessible(page)

        expert.goto(page.get_by_label("The link", exact=True).input_value())
        assert_accessible(expert)
        expert.get_by_label("Your name").fill(name)
        expert.get_by_label("Choose a password").fill("correct horse battery")
        expert.get_by_role("button", name="Start").tap()
        expert.get_by_role("link", name=name).tap()
        expect(expert.get_by_role("heading", name="Your account")).to_be_visible()
        assert_accessible(expert)
        expert.get_by_role("button", name="Sign out").tap()
        expect(expert.get_by_role("heading", name="Sign in")).to_be_visible()
        assert_accessible(expert)

        page.goto("/people")
        expect(page.get_by_role("rowheader", name=name)).to_be_visible()
        assert_accessible(page)
