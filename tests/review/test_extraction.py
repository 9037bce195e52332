import re

import numpy as np
import pytest
from sqlalchemy import func, select

from conceptloop.app.database import transaction
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Image, Project
from conceptloop.app.review import service, shaping
from conceptloop.app.review.records import Concept, Extraction, Mask
from conceptloop.errors import Refusal
from conceptloop.worker.jobs import extract
from tests.review.helpers import Reviewing, current_decisions, idle_student
from tests.support.clients import run_jobs
from tests.support.jobs import enqueue


def test_the_concept_on_the_mark_comes_first_with_its_evidence(engineer):
    first = engineer.concepts()[0]
    assert first["revealed"]["effect"]["value"] > 0.5
    assert first["revealed"]["share"][0] > 0.9 > 0.1 > first["revealed"]["share"][1]
    image_id = first["examples"][0]["image_id"]
    assert (engineer.region(first, image_id) & engineer.mark(image_id)).any()

    pair = first["revealed"]["pairs"][0]
    assert pair["predicted_before"] != pair["predicted_after"]
    assert (engineer.picture(pair["before"]) != engineer.picture(pair["after"])).any()


def test_concepts_without_effect_are_folded_away_at_the_end(engineer):
    concepts = engineer.concepts()
    folded = [concept["folded"] for concept in concepts]
    assert folded == sorted(folded) and any(folded) and not any(folded[:3])
    assert all(concept["revealed"]["effect"]["value"] < 0.05 for concept in concepts if concept["folded"])


def test_a_condition_takes_the_same_answers_but_has_no_mask(engineer, ana):
    def sharpness(person):
        return next(concept for concept in person.concepts() if concept["probe"] == "sharpness")

    first = sharpness(ana)
    assert (first["kind"], first["name"], first["masks"]) == ("condition", "Sharpness", None)
    assert "of decisions" not in ana.page(f"/review/concepts/{first['id']}")
    assert ana.post(f"/concepts/{first['id']}/split").status_code == 400
    assert ana.post("/merges", concept_ids=[1, first["id"]]).status_code == 400
    ana.rate(first["id"], 0)
    assert "vary the sharpness" in ana.page(f"/review/concepts/{first['id']}")

    engineer.extract()
    assert current_decisions()[first["id"]].condition.probe == "sharpness"
    ana.rate(sharpness(ana)["id"], 0)
    assert [d.concept_id for d in current_decisions().values() if d.flagged] == [sharpness(ana)["id"]]


def test_masks_and_pictures_may_be_cached_for_ever(engineer):
    first = engineer.concepts()[0]
    for address in (
        f"{first['masks']}/{first['examples'][0]['image_id']}",
        first["revealed"]["pairs"][0]["after"],
    ):
        assert engineer.client.get(address).headers["cache-control"] == "private, max-age=31536000, immutable"


def test_the_review_opens_on_a_bounded_sample_of_training_images_and_the_rest_follows(imported, monkeypatch):
    monkeypatch.setattr(extract, "SAMPLE", 30)
    with transaction() as db:
        service.start_extraction(db, db.get(Project, 1), mask_all=False)
    run_jobs()
    with transaction() as db:
        assert list(db.scalars(select(Image.split).join(Mask))) == ["train"] * 30

    engineer = Reviewing()
    first = engineer.concepts()[0]["id"]
    assert engineer.get("/images", concept_id=first)["unsearched"] == 50
    assert engineer.post("/masks").json() == engineer.post("/masks").json()
    run_jobs()
    assert engineer.get("/images", concept_id=first)["unsearched"] == 0


def test_the_review_is_open_before_the_pictures_are_drawn_and_a_retry_keeps_its_concepts(
    imported, monkeypatch
):
    def fail(*_):
        raise Refusal("No pictures today.")

    engineer = Reviewing()
    started = engineer.post("/extractions").json()
    waiting = engineer.page("/review")
    assert "Finding what the model looks at" in waiting
    [news] = re.findall(r'hx-get="(.*/ready.*?)"', waiting)
    assert "hx-refresh" not in engineer.client.get(news).headers
    with monkeypatch.context() as patch:
        patch.setattr(extract, "draw_changes", fail)
        run_jobs(allow_failure=True)
    before = engineer.concepts()
    assert before and not before[0]["revealed"]["pairs"]
    assert "hx-refresh" in engineer.client.get(news).headers

    engineer.client.post(f"/api/jobs/{started['job_id']}/retry").raise_for_status()
    run_jobs()
    after = engineer.concepts()
    assert [concept["id"] for concept in after] == [concept["id"] for concept in before]
    assert after[0]["revealed"]["pairs"]


def test_a_double_click_starts_one_extraction(engineer):
    assert engineer.post("/extractions").json() == engineer.post("/extractions").json()
    assert engineer.post("/extractions", count=4).status_code == 409


def test_a_cancelled_extraction_leaves_the_review_as_it_was(engineer):
    before = engineer.concepts()
    engineer.client.post(f"/api/jobs/{engineer.post('/extractions').json()['job_id']}/cancel")
    assert engineer.concepts() == before
    assert "The last extraction did not finish" in engineer.page("/review")


def test_the_next_round_keeps_flags_in_force_and_carries_names(engineer):
    first, second, *_ = engineer.concepts()
    engineer.rate(first["id"], 0.0, name="Red mark")
    engineer.rate(second["id"], 1.0)
    student = idle_student()
    assert engineer.extract(model_id=student.id)["round"] == 2

    concepts = engineer.concepts()
    assert [c["name"] for c in concepts if c["name"] and c["masks"]] == ["Red mark"] == [concepts[0]["name"]]
    assert concepts[0]["mine"] is None
    assert min(concept["number"] for concept in concepts) == len(concepts) + 1
    *current, last = current_decisions().values()
    assert (last.concept_id, last.earlier, last.importance, last.round) == (first["id"], True, 0.0, 1)
    assert not any(decision.earlier for decision in current)
    assert "Earlier flags that stay in force" in engineer.page("/review/summary")

    engineer.client.post(f"/projects/1/concepts/{first['id']}/lift")
    assert first["id"] not in current_decisions()
    assert engineer.post("/extractions").json()["model_id"] == student.id


def test_starting_a_round_again_opens_it_and_there_is_a_way_back(engineer):
    engineer.rate(1, 0)
    engineer.rate(2, "fine")
    student = idle_student()
    second = engineer.extract(model_id=student.id)
    flagged, kept, *_ = (concept["id"] for concept in engineer.concepts()[1:])
    engineer.rate(flagged, 0)
    engineer.rate(kept, 1)
    assert engineer.extract(model_id=student.id)["id"] == second["id"]
    assert engineer.concept(kept)["mine"]["answer"] == 1

    assert engineer.extract(model_id=1)["round"] == 1
    decided = current_decisions()
    assert decided[2].fine and not decided[1].earlier and decided[flagged].earlier and kept not in decided
    assert engineer.post("/runs").is_success

    assert f"/extractions/{second['id']}/reopen" in engineer.page("/review/summary")
    engineer.post(f"/extractions/{second['id']}/reopen").raise_for_status()
    assert [each["round"] for each in engineer.get("/extractions")] == [2, 1]
    assert current_decisions()[kept].importance == 1


def test_the_review_of_a_failed_import_says_so(client):
    with transaction() as db:
        job = db.get(Job, enqueue("import_project"))
        assert "not in yet" in client.get("/projects/1/review").text
        job.state = "failed"
    assert "The import has stopped" in client.get("/projects/1/review").text


def test_numbers_start_again_rather_than_pass_255(engineer):
    with transaction() as db:
        newest = db.scalar(select(Concept).order_by(Concept.id.desc()))
        newest.number = 254
        following = Extraction(project_id=1, model_id=1, round=1)
        db.add(following)
        db.flush()
        assert shaping.free_numbers(db, following, 3) == [1, 2, 3]
        count = db.scalar(select(func.count(Concept.id)))
        assert shaping.free_numbers(db, db.get(Extraction, 1), 2) == [255, count]


def test_the_extract_command_lists_concepts_in_the_order_shown(imported, cli):
    listed = cli("extract", "parts", "--concepts", 4, "--json").json()["concepts"]
    shown = Reviewing().concepts()
    assert sum(row["kind"] == "region" for row in listed) == 4
    assert {row["probe"] for row in listed} >= {None, "sharpness"} and not any(
        row["column"] for row in listed
    )
    assert [(row["id"], row["importance"], row["effect"]) for row in listed] == [
        (c["number"], c["revealed"]["importance"], c["revealed"]["effect"]["value"]) for c in shown
    ]
    assert np.max([row["importance"] for row in listed]) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["extract", "nothing"], "no project “nothing”"),
        (["extract", "parts", "--concepts", "1"], "2 to 62"),
        (["extract", "parts", "--next-round"], "no student"),
        (["rate", "parts", "1=0"], "no concepts yet"),
    ],
)
def test_a_command_that_cannot_run_says_why(imported, cli, arguments, cause):
    result = cli(*arguments)
    assert (result.status, result.out) == (1, "") and cause in result.err
