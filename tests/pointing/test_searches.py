import numpy as np

from conceptloop.app.pointing.schemas import Stroke
from conceptloop.app.pointing.strokes import draw
from conceptloop.concepts.outlines import AROUND, NOT, THING, UNSAID
from tests.pointing.truth import box_around, held_out, overlap, ring, training
from tests.review.helpers import current_decisions
from tests.support.clients import run_jobs


def search(person, **wanted):
    return person.get(f"/searches/{person.make('/searches', **wanted)['mask_set_id']}")


def test_four_boxes_and_one_answer_flag_everything_but_the_part(ana, engineer):
    outlined = [image.id for image in training(0)[:2] + training(1)[:2]]
    found = search(ana, strokes=[box_around(ana, image_id) for image_id in outlined], subject=True)
    assert found["found"] == found["searched"]
    assert sorted(hit["image_id"] for hit in found["snapped"]) == sorted(outlined)
    assert not any(ana.picture(hit["mask"])[2, 2] for hit in found["snapped"])  # a corner of the box

    for _ in range(2):  # a double click
        job = ana.post(f"/searches/{found['mask_set_id']}/concept", flag=True).raise_for_status().json()
    run_jobs()
    [rest] = [concept for concept in ana.concepts() if concept["origin"] == "outside"]
    assert ana.get(f"/made/{job['job_id']}")["concept_ids"] == [rest["id"]]
    assert (rest["name"], rest["mine"]["answer"]) == ("Everything but the subject", 0)
    assert current_decisions()[rest["id"]].answer == 0
    assert np.mean([overlap(~ana.region(rest, image.id), ring(ana, image.id)) for image in held_out()]) > 0.8


def test_nothing_is_learned_from_a_held_out_photo(ana):
    test = next(image.id for image in held_out() if image.label == 0)
    on_the_hole = [{"image_id": test, "points": [[0.5, 0.5]], "radius": 0.1}]
    refused = ana.post("/searches", strokes=on_the_hole)
    assert refused.is_client_error and "Held-out" in refused.text
    strokes = ana.strokes_on_mark(training(0)[0].id)
    without, mixed = search(ana, strokes=strokes), search(ana, strokes=strokes + on_the_hole)
    assert mixed["held_out"] == [test]
    assert (mixed["found"], mixed["brushed"]) == (without["found"], without["brushed"])

    offered, page = [], {"next": 0}
    while not offered or page["next"]:
        page = ana.get("/point/photos", label=0, after=page["next"])
        offered += page["ids"]
    assert offered == [image.id for image in training(0)]
    assert "Held-out" in ana.page(f"/point?image_id={test}")


def test_a_reviewer_cannot_start_a_download(ana):
    strokes = [box_around(ana, training()[0].id)]
    assert ana.post("/searches", strokes=strokes, subject=True, general=True).status_code == 403


def test_strokes_land_across_then_down_and_the_thinnest_covers_a_pixel():
    blank = np.zeros((32, 32), np.int8)
    line = draw([Stroke(image_id=1, points=[(0.25, 0.75), (0.75, 0.75)], radius=1 / 16)], blank)
    assert line[22:26, 8:24].all() and not line[:21].any() and not line[:, :5].any()
    assert draw([Stroke(image_id=1, points=[(0.5, 0.5)], radius=1e-6)], blank).any()


def test_a_box_replaces_what_was_found_and_the_brushes_amend_it():
    def stroke(tool, *points):
        return Stroke(image_id=1, points=list(points), radius=0.05, tool=tool)

    found = np.full((32, 32), AROUND, np.int8)
    amended = draw([stroke("not", (0.5, 0.5)), stroke("brush", (0.9, 0.9))], found)
    assert (amended[16, 16], amended[28, 28], amended[0, 0]) == (NOT, THING, AROUND)
    boxed = draw([stroke("not", (0.5, 0.5)), stroke("box", (0.75, 0.75), (0.25, 0.25))], found)
    assert (boxed[16, 16], boxed[9, 9], boxed[0, 0]) == (NOT, AROUND, UNSAID)
    assert not draw([stroke("loop", (0.5, 0.5))], found).any()
