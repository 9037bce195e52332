import numpy as np
from sqlalchemy import delete

from conceptloop.app.database import transaction
from conceptloop.app.pointing.schemas import NewSearch
from conceptloop.app.projects.records import Project
from conceptloop.app.review.records import Concept, Mask
from conceptloop.worker.jobs.point import outlines_of
from conceptloop.worker.masks import StoredMasks
from tests.review.helpers import current_decisions, largest
from tests.support.clients import run_jobs


def held_out(person):
    """An image outside the sample, whose masks are made later, from the stored recipe."""
    return next(image["id"] for image in person.images(label=0) if image["split"] == "test")


def test_a_split_shares_out_the_pixels_of_its_concept(ana):
    whole = largest(ana)
    ana.rate(whole["id"], 0)
    one, other = map(ana.concept, ana.make(f"/concepts/{whole['id']}/split")["concept_ids"])
    for image_id in whole["examples"][0]["image_id"], held_out(ana):
        first, second = ana.region(one, image_id), ana.region(other, image_id)
        assert not (first & second).any()
        assert ((first | second) == ana.region(whole, image_id)).all()
    assert not one["folded"] and one["examples"] and other["examples"]
    assert whole["id"] not in current_decisions()

    assert ana.post(f"/concepts/{one['id']}/undo").json() == {"concept_ids": [whole["id"]]}
    decided = current_decisions()
    assert decided[whole["id"]].flagged and not decided.keys() & {one["id"], other["id"]}


def test_a_merge_covers_its_concepts_and_can_be_split_again(engineer):
    one, other = engineer.concept(1), largest(engineer)
    [merged] = map(engineer.concept, engineer.make("/merges", concept_ids=[1, other["id"]])["concept_ids"])
    image_id = held_out(engineer)
    union = engineer.region(one, image_id) | engineer.region(other, image_id)
    assert (engineer.region(merged, image_id) == union).all()

    parts = [*map(engineer.concept, engineer.make(f"/concepts/{merged['id']}/split")["concept_ids"])]
    assert engineer.post(f"/concepts/{merged['id']}/undo").status_code == 409
    with transaction() as db:  # as for a photo that was added afterwards: every mask of the chain is missing
        db.execute(delete(Mask).where(Mask.image_id == image_id))
    engineer.post(f"/images/{image_id}/masks")
    run_jobs()
    assert ((engineer.region(parts[0], image_id) | engineer.region(parts[1], image_id)) == union).all()


def test_two_people_cannot_replace_the_same_concept(ana, ben):
    whole = largest(ana)["id"]
    ana.post(f"/concepts/{whole}/split").raise_for_status()
    ben.post("/merges", concept_ids=[1, whole]).raise_for_status()
    first, second, *_ = run_jobs(allow_failure=True)
    assert (first.state, second.state) == ("done", "failed") and "has been split" in second.error
    assert 1 in current_decisions()
    assert ben.post(f"/concepts/{whole}/split").status_code == 409


def test_what_cannot_be_merged_or_undone_is_refused(ana):
    assert ana.post("/merges", concept_ids=[1, 1]).status_code == 400
    assert ana.post("/concepts/1/undo").status_code == 409


def test_brushing_the_mark_in_three_images_makes_it_a_concept_like_any_other(ana, engineer):
    pointed = ana.point_at_mark()
    assert pointed["revealed"] is None and pointed["origin"] == "point"
    found = {image["id"] for image in ana.images(concept_id=pointed["id"])}
    marked, clean = ({image["id"] for image in ana.images(label=label)} for label in (0, 1))
    assert len(found & marked) >= 0.95 * len(marked) and len(found & clean) <= 0.02 * len(clean)
    assert engineer.concept(pointed["id"])["revealed"]["effect"]["value"] > 0.5

    ana.rate(pointed["id"], 0)
    assert list(current_decisions())[-1] == pointed["id"]
    image_id = held_out(ana)
    with transaction() as db:
        concepts = [db.get(Concept, concept_id) for concept_id in current_decisions()]
        masks = StoredMasks(db.get(Project, 1), [image_id], concepts, [c.number for c in concepts])
    [mask] = masks[np.arange(1)]
    assert mask.all() and ((mask == pointed["number"]) == ana.region(pointed, image_id)).all()


def test_saying_no_takes_wrong_finds_away(ana):
    image_id = ana.training(label=0)[0]["id"]
    on_the_hole = {"image_id": image_id, "points": [[0.5, 0.5]], "radius": 0.06}  # which every part has
    strokes = [*ana.strokes_on_mark(image_id), on_the_hole]
    first = ana.get(f"/searches/{ana.make('/searches', strokes=strokes)['mask_set_id']}")
    corrections = [
        {"mask_set_id": first["mask_set_id"], "image_id": hit["image_id"], "correct": False}
        for hit in first["hits"]
        if hit["label"] == 1
    ]
    second = ana.get(
        f"/searches/{ana.make('/searches', strokes=strokes, corrections=corrections)['mask_set_id']}"
    )
    assert second["found"][1] < first["found"][1]
    assert second["found"][0] > 0.9 * second["searched"][0]


def test_a_yes_confirms_the_find_and_a_no_denies_the_photo(ana):
    strokes = ana.strokes_on_mark(ana.training(label=0)[0]["id"])
    mask_set_id = ana.make("/searches", strokes=strokes)["mask_set_id"]
    yes, no, *_ = ana.get(f"/searches/{mask_set_id}")["hits"]
    corrections = [
        {"mask_set_id": mask_set_id, "image_id": hit["image_id"], "correct": hit is yes} for hit in (yes, no)
    ]
    with transaction() as db:
        marks = outlines_of(db.get(Project, 1), NewSearch(strokes=strokes, corrections=corrections))
    assert (marks[yes["image_id"]] == ana.picture(yes["mask"])).all() and marks[yes["image_id"]].any()
    assert (marks[no["image_id"]] == -1).all()
