"""Every route, walked by everyone. A new route is for the project's engineers until it is listed here."""

import re
from collections import defaultdict

import pytest
from fastapi.routing import iter_route_contexts

from conceptloop.app.database import transaction
from conceptloop.app.review.records import Concept
from tests.support.clients import anonymous_client, application, client_of, new_user
from tests.support.projects import import_project

PROJECT = r"(/api)?/projects/\{project_id\}"
# The first match gives the least role that may use a route.
RULES = {
    "anyone": [r"\w+ /(sign-in|sign-out|join|reset|health)(/.*)?"],
    "outsider": [r"GET /(docs|openapi.json|api/projects)?", r"\w+ /(account|api/me)(/.*)?"],
    "administrator": [r"\w+ (/api)?/(people|invitations)(/.*)?"],
    "other engineer": [r"GET (/api)?/(workers|jobs|projects/new)", r"POST (/api)?/(projects|uploads)"],
    "reviewer": [
        rf"GET {PROJECT}(/(review|images|masks|point|searches|made|pools)(/.*)?)?",
        rf"GET {PROJECT}/concepts/.*/(changes/.*|missing)",
        rf"POST {PROJECT}/(merges|masks|searches.*|images/.*/masks|concepts/.*/(ratings|split|undo|restore))",
        rf"POST {PROJECT}/pools/.*/label",
        r"GET /api/jobs/\{job_id\}",
    ],
    "engineer": [r".*"],
}
ALLOWED = {
    "outsider": {"outsider", "other engineer", "reviewer", "engineer", "administrator"},
    "other engineer": {"other engineer", "engineer", "administrator"},
    "reviewer": {"reviewer", "engineer", "administrator"},
    "engineer": {"engineer", "administrator"},
    "administrator": {"administrator"},
}


def routes():
    found = [
        (method, route.path)
        for route in iter_route_contexts(application().routes)
        for method in getattr(route, "methods", None) or ()
    ]
    assert len(found) > 100
    return sorted(found, key=lambda route: "delete" in f"{route}".lower())  # or the rest would find nothing


def least_role(method, path):
    matches = (
        role for role, rules in RULES.items() for rule in rules if re.fullmatch(rule, f"{method} {path}")
    )
    return next(matches)


def filled(path, **values):
    with transaction() as db:
        concept = db.get(Concept, 1)
        values |= {"mask_set_id": concept.mask_set_id} if concept else {}
    return path.format_map(defaultdict(lambda: 1, values))


def turned_away(response):
    return (
        response.status_code in (401, 403)
        or response.headers.get("location", "").startswith("/sign-in?")
        or (response.status_code == 404 and re.search("not a member|no such job", response.text) is not None)
    )


@pytest.fixture
def people(after_run):
    reviewer = client_of(new_user("Reviewer", project_id=1))
    reviewer.post(
        "/api/projects/1/concepts/1/ratings", json={"answer": 0}
    )  # a blind review hides some things
    return {
        "stranger": anonymous_client(),
        "outsider": client_of(new_user("Outsider")),
        "other engineer": client_of(new_user("Other engineer", "engineer")),
        "reviewer": reviewer,
        "engineer": client_of(new_user("Engineer", "engineer", project_id=1, project_role="engineer")),
        "administrator": after_run,
    }


def test_every_route_turns_away_all_but_the_right_roles(people):
    guarded = [
        (method, path, role) for method, path in routes() if (role := least_role(method, path)) != "anyone"
    ]
    wrong = []
    for method, path, role in guarded:
        for who in people.keys() - ALLOWED[role]:
            response = people[who].request(method, filled(path), follow_redirects=False)
            if not turned_away(response):
                wrong.append(f"{who} got {response.status_code} from {method} {path}")
    for method, path, role in guarded:  # the control: the same requests do get through
        response = people[role].request(method, filled(path), follow_redirects=False)
        if response.status_code >= 500 or (
            turned_away(response) and "delete" not in f"{method} {path}".lower()
        ):
            wrong.append(f"{role} got {response.status_code} from {method} {path}")
    assert not wrong


def test_no_route_reaches_another_projects_things_through_ones_own_project(after_run, user_files):
    own = import_project(user_files, "own", extract=True)
    engineer = client_of(new_user("Engineer", "engineer", project_id=own.id, project_role="engineer"))
    nested = [(method, path) for method, path in routes() if re.match(PROJECT + r".*\{\w+_id\}", path)]
    answers = {
        f"{method} {path}": engineer.request(
            method, filled(path, project_id=own.id, user_id=999), json={"answer": 0}
        )
        for method, path in nested
    }
    assert len(answers) > 30
    assert {
        route: answer.status_code for route, answer in answers.items() if answer.status_code not in (404, 422)
    } == {}


def test_markup_and_formulas_in_names_stay_text_on_every_page_and_in_every_file(after_run):
    markup, api = "=<script>alert(1)</script>", "/api/projects/1"
    after_run.put("/api/me/name", json={"name": markup}).raise_for_status()
    after_run.patch(api, json={"name": markup}).raise_for_status()
    after_run.post("/api/me/tokens", json={"name": markup}).raise_for_status()
    after_run.post(f"{api}/invitations", json={"note": markup}).raise_for_status()
    after_run.put(f"{api}/runs/1/sign-off", json={"note": markup}).raise_for_status()
    for client in (after_run, client_of(new_user(f"{markup}2", project_id=1))):
        rating = {"answer": float(client is after_run), "name": markup, "comment": markup}
        client.post(f"{api}/concepts/1/ratings", json=rating).raise_for_status()

    shown_in = set()
    for method, path in routes():
        response = after_run.get(filled(path)) if method == "GET" else None
        kind = response.headers.get("content-type", "").partition(";")[0] if response else None
        if kind == "text/html":
            assert "<script>alert" not in response.text, path
        elif kind == "text/csv":
            assert not re.search(r'(^|,)"?=', response.text, re.MULTILINE), path
        else:
            continue
        if "alert(1)" in response.text:
            shown_in.add(path.rpartition("/")[2])
    assert {"report", "ratings.csv", "agreement", "review", "people", "workers"} <= shown_in
