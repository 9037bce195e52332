from dataclasses import replace

from sqlalchemy import select

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Image
from conceptloop.app.review.records import Concept
from conceptloop.thresholds import THRESHOLDS
from tests.support.clients import client_of, new_user
from tests.support.runs import API, rate


def warnings(client):
    return {each["kind"]: each["text"] for each in client.get(f"{API}/warnings").json()}


def test_a_strong_concept_without_an_answer_is_named_on_both_pages_and_by_the_command(flagged, cli):
    assert "red mark" not in warnings(flagged).get("unanswered", "")
    rate(flagged, 0, "unsure", name="red mark")
    rate(flagged, 1, 0.5)
    said = warnings(flagged)
    assert "“red mark”" in said["unanswered"]
    shown = [flagged.get(f"/projects/1/{page}").text for page in ("runs", "review/summary")]
    shown.append(cli("retrain", "parts", "--epochs", 1, "--setting", "head").err)
    assert all(said[kind] in text for kind in ("unanswered", "no_flags") for text in shown)


def test_flagging_all_that_tells_the_classes_apart_is_warned_of_but_one_flag_is_not(flagged):
    assert "nothing_left" not in warnings(flagged)
    with transaction() as db:
        concepts = db.scalars(select(Concept).where(Concept.surrounds_id.is_(None))).all()
        for concept in concepts:
            concept.finding = replace(concept.finding, share=[0.9, 0.1])
    for concept in concepts:
        flagged.post(f"{API}/concepts/{concept.id}/ratings", json={"answer": 0}).raise_for_status()
    assert "nothing to decide by" in warnings(flagged)["nothing_left"]


def test_too_few_held_out_photos_are_counted_by_class(flagged):
    with transaction() as db:
        held_out = db.scalars(select(Image).where(Image.split == "test", Image.label == 1)).all()
        for image in held_out[4:]:
            image.split = "train"
    assert f"{THRESHOLDS.enough - 4} more of “good”" in warnings(flagged)["few_held_out"]


def test_a_flag_that_is_outvoted_does_not_drop_out_unsaid(flagged):
    assert "outvoted" not in warnings(flagged)
    rate(client_of(new_user("other", project_id=1)), 0, "fine")
    assert "“red mark”" in warnings(flagged)["outvoted"]
