"""Adding, relabelling and removing photos, and what that leaves of earlier runs' data."""

import random

import pytest
from sqlalchemy import func, select

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Image
from conceptloop.app.runs.records import Run
from conceptloop.synthetic import write_parts
from conceptloop.worker.loading import project_images
from tests.projects.test_api import upload
from tests.support.clients import client_of, run_jobs
from tests.support.files import photos
from tests.support.projects import images_of, reload, stored_keys


def facts(last_image_id=None):
    with transaction() as db:
        rows = project_images(db, 1, last_image_id=last_image_id)
    return [(row.id, row.path, row.label, row.split) for row in rows]


def add(client, contents, **more):
    images = {"upload": upload(client, contents).json()["id"]}
    return client.post("/api/projects/1/photos", json={"images": images} | more).json()["id"]


def test_every_earlier_state_of_the_images_stays_as_a_run_saw_it(imported):
    client, draw, states, additions = client_of(), random.Random(0), {}, []
    expected = {path: label for _, path, label, _ in facts()}
    for step in [
        "add",
        "relabel",
        "remove",
        "add",
        "undo",
        *draw.choices(["relabel", "remove"], k=12),
        "undo",
    ]:
        image_id, path, label, _ = draw.choice(facts()[-6:])
        if step == "add":
            new = photos(*(f"good/{len(states)}-{number}.png" for number in range(3)))
            additions.append((add(client, new), new))
            run_jobs()
            expected |= dict.fromkeys(new, 1)
        elif step == "undo":
            import_id, new = additions.pop()
            assert client.delete(f"/api/projects/1/imports/{import_id}").status_code == 204
            expected = {path: label for path, label in expected.items() if path not in new}
        elif step == "relabel":
            change = {"label": imported.classes[1 - label]}
            answers = [client.put(f"/api/projects/1/images/{image_id}/label", json=change) for _ in range(2)]
            assert [answer.status_code for answer in answers] == [200, 409]
            expected[path] = 1 - label
        else:
            assert [client.delete(f"/api/projects/1/images/{image_id}").status_code for _ in range(2)] == [
                204,
                409,
            ]
            del expected[path]
        assert {path: label for _, path, label, _ in facts()} == expected
        assert reload(1).image_count == len(expected)
        with transaction() as db:
            states[db.scalar(select(func.max(Image.id)))] = facts()
    assert all(facts(last) == state for last, state in states.items()) and len(states) >= 17


def test_the_accuracy_follows_added_photos_and_their_undoing(imported, cli, tmp_path):
    write_parts(tmp_path / "test", 20, size=48, seed=1, marked=(0.0, 1.0))  # the mark is on the good parts
    assert cli("add", "parts", "--images", tmp_path).status == 0
    held_out = [image.predicted == image.label for image in images_of() if image.split != "train"]
    assert reload(1).score.accuracy == pytest.approx(sum(held_out) / len(held_out))
    assert reload(1).score.accuracy < 0.8 < imported.score.accuracy
    client = client_of()
    assert f"{reload(1).score.accuracy:.1%}" in client.get("/projects/1").text
    assert "Taken out again" in client.post("/projects/1/imports/2/undo").text
    assert reload(1).score == imported.score


def test_challenge_photos_are_a_split_of_their_own_and_no_part_of_the_accuracy(imported, cli, tmp_path):
    write_parts(tmp_path / "train", 10, size=48, seed=1, marked=(0.0, 1.0))
    counts = cli("add", "parts", "--images", tmp_path, "--challenge", "--json").json()["counts"]
    assert sum(counts.pop("challenge")) == 10 and counts == imported.counts
    score = reload(1).score
    assert (score.accuracy, score.challenge[1]) == (imported.score.accuracy, 10) and score.challenge[0] < 5
    assert cli("correct", "parts", "--size", 24, "--json").json()["counts"]["challenge"]


def test_a_failed_addition_is_dismissed_with_its_upload(imported):
    client, keys = client_of(), stored_keys()
    failed = add(client, {"good/1.png": b"no image"})
    run_jobs(allow_failure=True)
    assert "The photos were not added" in client.get("/projects/1").text
    assert "The photos were not added" not in client.post(f"/projects/1/imports/{failed}/undo").text
    assert stored_keys() == keys and client.delete("/api/projects/1/imports/1").status_code == 409


def test_photos_without_a_class_get_one_without_a_new_upload(imported):
    client = client_of()
    failed = add(client, photos("1.png"))
    run_jobs(allow_failure=True)
    assert "All are good" in client.get("/projects/1").text
    client.post(f"/projects/1/imports/{failed}/plan", data={"label": "good", "pause": "never"})
    run_jobs()
    assert facts()[-1][1:3] == ("1.png", 1)


def test_a_tried_photo_is_decided_by_the_runs_threshold_and_says_so(after_run, user_files):
    client = client_of()
    with transaction() as db:
        db.get(Run, 1).threshold = 0.0001
        db.get(Run, 1).verdict = "improved"  # a harmed run is never the best
    photo = min(user_files.images.glob("good/*")).read_bytes()
    trial = client.post("/api/projects/1/trials", files={"photo": ("a.png", photo)}).json()["id"]
    run_jobs()
    student = client.get(f"/api/projects/1/trials/{trial}").json()["predictions"][1]
    assert (student["threshold"], student["label"]) == (0.0001, student["chances"][1] >= 0.0001)
    assert "With the threshold that was set" in client.get(f"/projects/1/try?trial={trial}").text
