"""No route gives a reviewer another project's data, or an answer or number that they should not yet see."""

import re

from fastapi.routing import iter_route_contexts

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Project
from tests.review.helpers import Reviewing
from tests.support.clients import application, new_user, run_jobs
from tests.support.projects import import_project

NAME, COMMENT, REASON = "Zebra name", "Zebra comment", "Zebra reason"


def routes():
    """Every route, pages included, whichever feature it belongs to."""
    found = [
        (verb, route.path)
        for route in iter_route_contexts(application().routes)
        for verb in route.methods or ()
    ]
    assert ("GET", "/projects/{project_id}/review") in found
    return found


def address(path, values):
    return re.sub(r"\{(\w+)(:\w+)?\}", lambda match: str(values.get(match[1], 1)), path)


def ids_of(engineer):
    concept = engineer.concepts()[0]
    return {
        "concept_id": concept["id"],
        "image_id": concept["examples"][0]["image_id"],
        "mask_set_id": concept["masks"].rsplit("/", 1)[1],
        "name": concept["revealed"]["pairs"][0]["after"].rsplit("/", 1)[1],
        "job_id": engineer.get("/review")["extraction"]["job_id"],
    }


def everything_read_by(person, values):
    paths = [path for method, path in routes() if method == "GET" and "/sign-in/" not in path]
    addresses = [
        address(path, values) for path in paths if not path.startswith(("/openapi", "/api/docs", "/docs"))
    ]
    addresses += [f"{person.pages}/images?concept_id={values['concept_id']}"]
    return {each: person.client.get(each).content for each in addresses}


def leaks(person, engineer):
    """Which secrets of the first concept reach `person`, by any route."""
    revealed = engineer.concepts()[0]["revealed"]
    texts = [
        "Zebra",
        revealed["effect_sentence"],
        revealed["seen_sentence"],
        '"importance"',
        '"effect"',
        "<meter",
    ]
    secrets = [text.encode() for text in texts] + [engineer.client.get(revealed["pairs"][0]["after"]).content]
    read = everything_read_by(person, ids_of(engineer))
    found = {secret: [path for path, body in read.items() if secret in body] for secret in secrets}
    return {secret: paths for secret, paths in found.items() if paths}, len(secrets)


def others_have_answered(engineer, ben):
    ben.rate(1, 0, name=NAME, comment=COMMENT)
    engineer.post("/concepts/1/settlement", answer=0.25, comment=REASON).raise_for_status()


def test_no_route_shows_answers_or_numbers_until_the_reviewer_has_answered(engineer, ana, ben):
    others_have_answered(engineer, ben)
    engineer.client.post("/projects/1/runs").raise_for_status()  # a run holds a copy of the ratings
    ana.rate(1, None, name="Only a name", comment="is no answer")
    assert leaks(ana, engineer)[0] == {}

    ana.rate(1, "unsure")
    found, secrets = leaks(ana, engineer)
    assert len(found) == secrets  # so the search above would have found each of them


def test_an_answer_opens_that_concept_only(engineer, ana, ben):
    others_have_answered(engineer, ben)
    ana.rate(2, 1)
    assert [concept["id"] for concept in ana.concepts() if concept["revealed"]] == [2]
    assert not any(b"Zebra" in body for body in everything_read_by(ana, ids_of(engineer)).values())


def test_a_project_can_turn_blind_review_off(engineer, ana, ben):
    others_have_answered(engineer, ben)
    with transaction() as db:
        db.get(Project, 1).blind = False
    first = ana.concepts()[0]
    assert (first["name"], first["revealed"]["others"][0]["comment"]) == (NAME, COMMENT)


def test_a_reviewer_cannot_settle_extract_or_read_the_agreement(engineer, ana):
    for prefix in ana.api, ana.pages:
        assert ana.client.get(f"{prefix}/agreement").status_code == 403
        assert ana.client.post(f"{prefix}/extractions", json={}).status_code == 403
        assert ana.client.post(f"{prefix}/concepts/1/settlement", json={"answer": 0}).status_code == 403
    assert ana.client.post(f"{ana.pages}/concepts/1/lift").status_code == 403


def test_no_route_reaches_into_another_project(engineer, ben, user_files):
    others_have_answered(engineer, ben)
    strokes = engineer.strokes_on_mark(engineer.training(label=0)[0]["id"])
    job_id = engineer.post("/searches", strokes=strokes).json()["job_id"]
    run_jobs()
    search = engineer.get(f"/made/{job_id}")["mask_set_id"]
    other = import_project(user_files, "other", extract=True)
    stranger = Reviewing(new_user("Cy", project_id=other.id), other.id)
    own_image = next(image["id"] for image in stranger.images() if image["split"] == "train")
    own_concept = stranger.concepts()[0]["id"]
    theirs = ids_of(engineer)

    for method, path in routes():
        names = set(re.findall(r"\{(\w+)", path))
        if not names & {"project_id", "job_id"}:
            continue
        # Under the other project's address, and with its ids under the address of their own.
        tries = [{"project_id": 1}] + [{"project_id": other.id}] * bool(names & theirs.keys())
        for place in tries:
            for values in theirs, theirs | {"mask_set_id": search, "job_id": job_id}:
                response = stranger.client.request(method, address(path, values | place), json={"answer": 0})
                assert response.status_code in (403, 404), (method, path, place, response.status_code)

    own_stroke = strokes[0] | {"image_id": own_image}
    correction = {
        "mask_set_id": search,
        "image_id": engineer.get(f"/searches/{search}")["hits"][0]["image_id"],
    }
    for response in (
        stranger.post("/merges", concept_ids=[own_concept, 1]),
        stranger.post("/searches", strokes=strokes),
        stranger.post("/searches", strokes=[own_stroke], corrections=[correction | {"correct": True}]),
        stranger.client.get(f"{stranger.api}/images?concept_id=1"),
        stranger.client.get(f"{stranger.pages}/images?concept_id=1"),
        stranger.client.get(f"{stranger.api}/masks/{theirs['mask_set_id']}/{own_image}"),
        Reviewing(project_id=other.id).post("/extractions", model_id=1),
    ):
        assert response.status_code == 404, response.request.url
