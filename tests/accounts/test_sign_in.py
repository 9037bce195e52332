from datetime import timedelta

import pytest
from sqlalchemy import select, update

from conceptloop.app.accounts import access, sign_in
from conceptloop.app.accounts.records import SignInAttempt, Token
from conceptloop.app.database import now, transaction
from tests.support.clients import anonymous_client, client_of, new_user

PASSWORD = "correct horse battery"


@pytest.fixture
def user(home):
    user = new_user("Zoë Reviewer")
    assert client_of(user).put("/api/me/password", json={"new": PASSWORD}).status_code == 204
    return user


def try_password(name, password, landing="/account"):
    form = {"name": name, "password": password}
    return anonymous_client().post("/sign-in", params={"next": landing}, data=form, follow_redirects=False)


def test_a_password_signs_in_whatever_the_letter_case_of_the_name(user):
    response = try_password("  zoË   reviewer", PASSWORD)
    assert (response.status_code, response.headers["location"]) == (303, "/account")
    cookie = response.headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie


def test_a_wrong_password_and_an_unknown_name_look_the_same(user):
    wrong, unknown = try_password(user.name, "wrong"), try_password("Nobody", "wrong")
    assert wrong.status_code == unknown.status_code == 403
    assert wrong.text == unknown.text


def test_an_account_without_a_password_cannot_be_entered_with_an_empty_one(client):
    assert try_password("admin", "").status_code == 403


def test_guessing_is_stopped_even_for_the_right_password_until_time_has_passed(user, monkeypatch):
    monkeypatch.setattr(sign_in, "ATTEMPTS_PER_NAME", 2)
    assert [try_password(user.name, "wrong").status_code for _ in range(3)] == [403, 403, 429]
    assert try_password(user.name, PASSWORD).status_code == 429

    with transaction() as db:
        db.execute(update(SignInAttempt).values(created_at=now() - timedelta(minutes=16)))
    assert try_password(user.name, PASSWORD).status_code == 303


def test_guessing_many_names_from_one_address_is_stopped(home, monkeypatch):
    monkeypatch.setattr(sign_in, "ATTEMPTS_PER_ADDRESS", 2)
    assert [try_password(name, "wrong").status_code for name in "abc"] == [403, 403, 429]


@pytest.mark.parametrize("landing", ["//example.org", "https://example.org", "/\\example.org", "/a\r\nb", ""])
def test_signing_in_never_leads_to_another_site(client, landing):
    response = client.get("/sign-in", params={"next": landing}, follow_redirects=False)
    assert response.headers["location"] == "/"


def test_the_command_line_lets_a_locked_out_administrator_back_in_once(home, cli):
    link = cli("sign-in").out.strip()
    first, second = anonymous_client(), anonymous_client()
    first.get(link, follow_redirects=False)
    assert first.get("/api/me").json()["role"] == "administrator"
    assert "has been used" in second.get(link).text
    assert second.get("/api/me").status_code == 401


def test_a_reset_link_survives_a_preview_and_a_short_password_and_ends_old_sessions(user, client):
    old_session, browser = client_of(user), anonymous_client()
    link = client.post(f"/api/people/{user.id}/reset").json()["url"]

    assert browser.get(link).status_code == 200
    assert "10 to 200 characters" in browser.post(link, data={"password": "short"}).text
    assert browser.post(link, data={"password": "a new long one"}, follow_redirects=False).status_code == 303
    assert old_session.get("/api/me").status_code == 401
    assert try_password(user.name, "a new long one").status_code == 303
    assert anonymous_client().post(link, data={"password": "yet another one"}).status_code == 404


def test_changing_a_password_needs_the_current_one(user):
    change = {"current": "wrong", "new": "a new long one"}
    assert client_of(user).put("/api/me/password", json=change).status_code == 403


def test_signing_out_ends_the_session_on_the_server(client):
    copy = anonymous_client()
    copy.cookies.set(access.COOKIE, client.cookies[access.COOKIE])
    client.post("/sign-out")
    assert copy.get("/api/me").status_code == 401


def test_a_session_expires(client):
    with transaction() as db:
        db.execute(update(Token).values(expires_at=now()))
    assert client.get("/account").url.path == "/sign-in"


def test_an_api_token_works_until_its_owner_revokes_it_and_is_stored_only_as_a_hash(client):
    secret = client.post("/api/me/tokens", json={"name": "script"}).json()["token"]
    script = anonymous_client()
    script.headers["Authorization"] = f"Bearer {secret}"
    (token,) = script.get("/api/me/tokens").json()
    with transaction() as db:
        assert secret not in str(db.execute(select(Token.__table__)).all())

    assert client_of(new_user("Other")).delete(f"/api/me/tokens/{token['id']}").status_code == 404
    assert client.delete(f"/api/me/tokens/{token['id']}").status_code == 204
    assert script.get("/api/me").status_code == 401


def test_a_secret_serves_only_its_own_purpose(home, cli):
    link_secret = cli("sign-in").out.strip().rpartition("/")[2]
    api_secret = cli("token").out.strip()
    stranger = anonymous_client()
    assert stranger.get("/api/me", headers={"Authorization": f"Bearer {link_secret}"}).status_code == 401
    assert stranger.get(f"/sign-in/{api_secret}").status_code == 404
    assert stranger.get("/api/me", headers={"Authorization": f"Bearer {api_secret}"}).status_code == 200
