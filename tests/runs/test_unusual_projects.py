"""Whatever the check could not test, its page, report and JSON must still open, and say so."""

import shutil
from dataclasses import replace

import torch
from sqlalchemy import select

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Image
from conceptloop.app.runs.records import Run
from conceptloop.check.evidence import Output
from conceptloop.synthetic import write_parts
from tests.support.clients import run_jobs
from tests.support.projects import TINY, fit, import_project, users_batch
from tests.support.runs import API, QUICK, rate, retrain
from tests.support.user import tiny


def pages(client):
    """The results page and the report."""
    return [client.get(f"/projects/1/runs/1{ending}").raise_for_status().text for ending in ("", "/report")]


def test_a_run_that_flags_nothing_has_nothing_to_test(flagged):
    rate(flagged, 0, 0.5)
    assert "No concept is flagged" in flagged.get("/projects/1/runs").text
    assert retrain(flagged, epochs=1, learning_rate=1e-6)["verdict"] == "inconclusive"
    assert all("nothing to test" in page and "swap and CoRe" not in page for page in pages(flagged))


def test_six_classes_of_which_one_has_no_held_out_images(client, user_files, tmp_path):
    for split, count, seeds in (("train", 16, (0, 1, 2)), ("val", 4, (3, 4, 5)), ("test", 4, (6, 7, 8))):
        for pair, seed in enumerate(seeds):
            write_parts(tmp_path / "drawn", count, size=32, seed=seed)
            for folder in (tmp_path / "drawn").iterdir():
                shutil.move(folder, tmp_path / "parts" / split / f"{folder.name} {pair}")
    shutil.rmtree(tmp_path / "parts" / "test" / "good 2")
    torch.manual_seed(0)
    network = fit(tiny.for_classes(6), *users_batch(tmp_path / "parts" / "train"))
    torch.save(network.state_dict(), tmp_path / "six.pt")
    arch = TINY.replace(":build", ":for_classes")
    import_project(replace(user_files, images=tmp_path / "parts", weights=tmp_path / "six.pt", arch=arch))
    client.post(f"{API}/extractions", json={"count": 4})
    run_jobs()
    rate(client, 0, 0.0)
    assert retrain(client, epochs=1)["verdict"] != "fixed"
    assert all("No held-out photos" in page and "Decision threshold" not in page for page in pages(client))
    assert client.patch(f"{API}/runs/1", json={"threshold": 0.3}).status_code == 400
    assert client.post("/projects/1/runs/1/tolerance", data={"points": [2] * 6}).is_success


def test_photos_added_after_the_click_join_only_the_next_run(flagged, tmp_path):
    write_parts(tmp_path, 20, size=32, seed=9)
    before = sum(flagged.get(API).json()["counts"]["test"])
    flagged.post(f"{API}/photos", json={"images": {"path": str(tmp_path)}}).raise_for_status()
    flagged.post(f"{API}/runs", json=QUICK)  # it is queued behind the import
    run_jobs()
    retrain(flagged, epochs=1)
    after = sum(flagged.get(API).json()["counts"]["test"])
    checked = [flagged.get(f"{API}/runs/{run}/results").json()["costs"] for run in (1, 2)]
    assert [sum(cost["total"] for cost in costs) for costs in checked] == [before, after]
    assert after > before


def test_challenge_photos_are_shown_and_lookalikes_count_only_where_too_few_others_are_left(flagged):
    with transaction() as db:
        bad, good = (
            db.scalars(select(Image).where(Image.split == "test", Image.label == label)).all()
            for label in (0, 1)
        )
        for image in (bad[0], *good[5:]):
            image.lookalike = True
        hard = db.scalars(select(Image).where(Image.split == "train", Image.label == 1).limit(3)).all()
        for image in hard:
            image.split, image.label = "challenge", 0  # no model can get these right
    assert retrain(flagged, epochs=1)["verdict"] != "fixed"
    results = flagged.get(f"{API}/runs/1/results").json()
    assert [cost["total"] for cost in results["costs"]] == [len(bad) - 1, len(good)]
    assert results["lookalikes"] == len(good) - 5
    assert {photo["path"] for photo in results["challenge"]} == {image.path for image in hard}
    assert [(g["label"], g["weak"]) for g in results["groups"] if g["edit"] == "challenge"] == [(0, True)]
    assert all("Your challenge photos" in page and "have a near copy" in page for page in pages(flagged))


def test_a_flagged_column_gets_a_status_and_breaks_the_results_down(flagged):
    with transaction() as db:
        for image in db.scalars(select(Image)):
            image.columns = {"site": ("north", "south")[image.label]}
    flagged.post(f"{API}/extractions", json={"count": 4})
    run_jobs()
    (site,) = [each for each in flagged.get(f"{API}/review").json()["concepts"] if each["column"] == "site"]
    flagged.post(f"{API}/concepts/{site['id']}/ratings", json={"answer": 0})
    assert "missing_photos" in [each["kind"] for each in flagged.get(f"{API}/warnings").json()]
    assert retrain(flagged)["verdict"] != "fixed"
    results = flagged.get(f"{API}/runs/1/results").json()
    (flag,) = [each for each in results["flags"] if each["concept_id"] == site["id"]]
    assert (flag["status"], "about 30 “good” photos" in flag["advice"]) == ("untested", True)
    cells = {(each["label"], each["cell"]) for each in results["by_column"] if each["column"] == "site"}
    assert cells == {(0, "north"), (1, "south")}
    assert all("By “site”" in page for page in pages(flagged))


def test_what_another_output_lost_is_shown_and_can_be_the_headline(after_run):
    with transaction() as db:
        run = db.get(Run, 1)
        run.teacher.spec = replace(run.teacher.spec, output_names=("crack", "rust"))
        truth = [0, 1] * 30
        run.evidence = replace(run.evidence, outputs=[Output(1, truth, truth, [0] * 60)])
    results = after_run.patch(f"{API}/runs/1", json={}).json()
    assert results["sentence"] == "Accuracy on photos with “rust” fell from 100% to 0%."
    assert [(each["student_wrong"], each["harmed"]) for each in results["outputs"]] == [
        (0, False),
        (30, True),
    ]
    assert all("“rust” missed" in page for page in pages(after_run))


def test_with_no_held_out_photo_every_flag_is_untested(flagged, cli):
    with transaction() as db:
        for image in db.scalars(select(Image).where(Image.split == "test")):
            image.split = "train"
    for command in (["retrain", "parts", "--epochs", 1], ["check", "parts"]):
        printed = cli(*command, "--json").json()
        assert (printed["verdict"], [each["status"] for each in printed["concepts"]]) == (
            "inconclusive",
            ["untested"],
        )
    assert all("no held-out photos" in page for page in pages(flagged))
    assert "Cannot be cleared" in flagged.get("/projects/1/checks/1").text
