import json
import logging

import pytest

from conceptloop.app import logs
from tests.support.clients import anonymous_client, client_of
from tests.support.homes import using

RENAME = {"url": "/api/me/name", "json": {"name": "Changed"}}


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("127.0.0.1", 200),
        ("[::1]:8000", 200),
        ("192.0.2.7:8000", 200),
        ("loop.example.org", 200),
        ("other.example.org", 400),
        ("localhost.example.org", 400),
        ("[", 400),
        ("", 400),
    ],
)
def test_only_our_own_host_names_are_answered(host, status):
    with using(CONCEPTLOOP_PUBLIC_URL="https://loop.example.org"):
        assert anonymous_client().get("/health/live", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://127.0.0.1:9999"}, 403),
        ({"Origin": "http://127.0.0.1:9999"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 204),
        ({"Origin": "http://127.0.0.1"}, 204),
    ],
)
def test_a_write_from_another_site_changes_nothing(client, headers, status):
    assert client.put(**RENAME, headers=headers).status_code == status
    assert (client.get("/api/me").json()["name"] == "Changed") == (status == 204)


def test_behind_a_tls_proxy_the_cookie_is_secure_and_our_own_forms_work(client, cli):
    proxied = {"Host": "loop.example.org", "Origin": "https://loop.example.org"}
    with using(CONCEPTLOOP_PUBLIC_URL="https://loop.example.org"):
        path = cli("sign-in").out.strip().removeprefix("https://loop.example.org")
        response = anonymous_client().get(path, headers=proxied, follow_redirects=False)
        cookie = {"Cookie": response.headers["set-cookie"].partition(";")[0]}
        assert anonymous_client().put(**RENAME, headers=proxied | cookie).status_code == 204
    assert "Secure" in response.headers["set-cookie"]
    assert "max-age" in response.headers["strict-transport-security"]
    assert response.headers["location"] == "/"


@pytest.mark.parametrize("path", ["/account", "/nowhere", "/api/me", "/static/js/jobs.js"])
def test_every_response_has_a_strict_content_security_policy(client, path):
    headers = client.get(path).headers
    assert "default-src 'self'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


def test_a_large_body_is_refused_and_a_strangers_is_not_even_read(client):
    large = {"name": "x" * (2 << 20)}
    assert client.put("/api/me/name", json=large).status_code == 413
    assert anonymous_client().put("/api/me/name", json=large).status_code == 401


def test_values_that_a_database_cannot_hold_are_refused_plainly(client):
    assert client.get(f"/api/jobs/{10**30}").status_code in (404, 422)
    half_a_pair = client.post(
        "/api/me/tokens", content=b'{"name": "\\ud800"}', headers={"Content-Type": "application/json"}
    )
    assert half_a_pair.status_code == 422


def test_a_bug_gives_a_page_without_its_details_and_a_log_line_with_them(client, monkeypatch, caplog):
    monkeypatch.setattr("conceptloop.app.accounts.tokens.api_tokens", lambda *_: {}["private detail"])
    response = client.get("/account")
    assert response.status_code == 500 and "private detail" not in response.text
    assert "private detail" in caplog.text


def test_logs_are_json_lines_without_secrets(home, cli, caplog):
    link = cli("sign-in").out.strip()
    with caplog.at_level(logging.DEBUG, logger="conceptloop"):
        anonymous_client().get(link, follow_redirects=False)
        logging.getLogger("conceptloop.app").error("lost %s", "postgresql://loop:hunter2@db/loop")
    request, error = [json.loads(logs.JsonLines().format(record)) for record in caplog.records]

    assert (request["path"], request["status"], request["level"]) == ("/sign-in/***", 303, "debug")
    assert error["message"] == "lost postgresql://loop:***@db/loop"


def test_readiness_follows_the_storage_and_liveness_does_not(home):
    probe = anonymous_client()
    assert probe.get("/health/ready").json() == {"status": "ok", "workers": 0}
    with using(CONCEPTLOOP_STORAGE=home / "not-mounted"):
        assert (probe.get("/health/ready").status_code, probe.get("/health/live").status_code) == (503, 200)


def test_a_lost_database_gives_a_plain_message_and_the_server_recovers_by_itself(crashable, tmp_path):
    with using(CONCEPTLOOP_HOME=tmp_path, CONCEPTLOOP_DATABASE_URL=crashable.new_database()):
        client = client_of()
        crashable.stop()
        try:
            response = client.get("/account")
            assert response.status_code == 503 and "The database is not answering" in response.text
            assert client.get("/health/ready").status_code == 503
        finally:
            crashable.start()
        assert client.get("/account").status_code == 200
