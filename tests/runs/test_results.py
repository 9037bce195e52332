import io
import re
from dataclasses import replace
from statistics import fmean

import pytest
from PIL import Image
from sqlalchemy.orm.attributes import flag_modified

from conceptloop.app.database import transaction
from conceptloop.app.runs.records import Run
from tests.support.clients import client_of, new_user, run_jobs
from tests.support.projects import import_project
from tests.support.runs import API, rate, retrain

RUN = f"{API}/runs/1"


@pytest.fixture
def unsure(after_run):
    """The same decisions at 0.5, from a student that is never surer than 75%, however its training went."""

    def tempered(chances):
        return [0.25 + chance / 2 for chance in chances]

    with transaction() as db:
        run = db.get(Run, 1)
        for trial in run.evidence.trials:
            for said in filter(None, (trial.student, trial.student_control)):
                said.chances[:] = tempered(said.chances)
        run.outcome.chances[:] = map(tempered, run.outcome.chances)
        run.gallery.pairs[:] = [
            replace(pair, chances=tuple(tempered(pair.chances))) for pair in run.gallery.pairs
        ]
        for name in ("evidence", "outcome", "gallery"):
            flag_modified(run, name)
    return after_run


def test_ias_is_the_mean_gap_over_the_rated_concepts_as_the_review_scored_them(flagged):
    rate(flagged, 1, 0.75)
    rate(flagged, 2, "fine")
    run = retrain(flagged, epochs=1)
    shown = {c["id"]: c["revealed"]["importance"] for c in flagged.get(f"{API}/review").json()["concepts"]}
    concepts = flagged.get(f"{RUN}/results").json()["concepts"]
    assert {c["decision"]["concept_id"]: c["teacher"] for c in concepts} == pytest.approx(shown, abs=1e-4)
    rated = [c for c in concepts if isinstance(c["decision"]["answer"], float)]
    assert len(rated) == 2
    before, after = (
        fmean(abs(c[who] - c["decision"]["answer"]) for c in rated) for who in ("teacher", "student")
    )
    assert [run["ias_before"], run["ias_after"], run["delta_ias"]] == pytest.approx(
        [before, after, before - after]
    )


def test_a_student_that_has_hardly_trained_is_not_called_fixed(flagged):
    run = retrain(flagged, epochs=1, learning_rate=1e-9, method="core")
    assert (run["verdict"], [flag["status"] for flag in run["flags"]]) == ("not_fixed", ["remains"])
    page = flagged.get("/projects/1/runs/1").text
    assert "Try harder" in page
    assert "Before, adding “red mark” changed" in page or "Before, erasing “red mark” changed" in page


def test_the_check_counts_every_held_out_image_and_no_other(after_run):
    held_out = after_run.get(API).json()["counts"]["test"]
    results = after_run.get(f"{RUN}/results").json()
    assert [cost["total"] for cost in results["costs"]] == held_out
    assert {group["edit"] for group in results["groups"]} >= {"untouched", "erased", "added"}
    splits = {}
    page = {"next": 0}
    while page["next"] is not None:
        page = after_run.get(f"{API}/images", params={"after": page["next"]}).json()
        splits |= {image["path"]: image["split"] for image in page["images"]}
    shown = results["gallery"]["pairs"] + results["gallery"]["maps"]
    assert {splits[each["path"]] for each in shown} == {"test"}


def test_a_run_serves_its_own_pictures_and_no_other_file(after_run):
    maps = after_run.get(f"{RUN}/results").json()["gallery"]["maps"][0]
    before, after = (after_run.get(f"{RUN}/pictures/{maps[who]}").content for who in ("teacher", "student"))
    assert before != after
    assert Image.open(io.BytesIO(before)).size == (256, 256)
    assert after_run.get(f"{RUN}/pictures/weights.safetensors").status_code == 404


def test_the_threshold_trades_one_mistake_for_the_other_and_goes_into_the_export(unsure):
    low, high = (unsure.patch(RUN, json={"threshold": cut}).json()["costs"] for cut in (0.01, 0.99))
    assert low[0]["student_wrong"] > high[0]["student_wrong"]
    assert low[1]["student_wrong"] < high[1]["student_wrong"]
    assert [cost["teacher_wrong"] for cost in low] == [cost["teacher_wrong"] for cost in high]
    assert unsure.get(f"{RUN}/metadata").json()["threshold"] == "0.99"


def test_each_class_has_its_own_budget_and_the_verdict_follows_it(unsure):
    def verdict(**tolerance):
        judged = unsure.patch(RUN, json=tolerance).json()["verdict"]
        assert unsure.get(f"{API}/runs").json()[0]["verdict"] == judged
        return judged

    assert verdict(threshold=0.99) == "harmed"  # nearly every good part is now rejected
    assert verdict(budget=[0, 1]) != "harmed"
    assert verdict(budget=[1, 0]) == "harmed"
    assert unsure.patch(RUN, json={"budget": [0.1]}).status_code == 400


def test_the_page_takes_budgets_in_points_and_the_next_run_inherits_them(after_run):
    after_run.post("/projects/1/runs/1/tolerance", data={"points": ["0", "7.5"], "threshold": "0.4"})
    retrain(after_run, epochs=1)
    first, second = (after_run.get(f"{API}/runs/{run}/results").json() for run in (1, 2))
    assert (first["budgets"], first["threshold"]) == ([0, 0.075], 0.4)
    assert (second["budgets"], second["threshold"]) == ([0, 0.075], 0.5)


def test_a_sign_off_locks_the_judgement_until_its_signer_withdraws_it(after_run):
    signer, other = (
        client_of(new_user(name, "engineer", project_id=1, project_role="engineer"))
        for name in ("one", "two")
    )
    for _ in range(2):
        assert signer.put(f"{RUN}/sign-off", json={"note": "Line 2"}).json()["sign_off"]["name"] == "one"
    assert other.put(f"{RUN}/sign-off", json={}).status_code == 409
    assert other.patch(RUN, json={"threshold": 0.2}).status_code == 409
    assert other.delete(f"{RUN}/sign-off").status_code == 403
    assert signer.delete(f"{RUN}/sign-off").json()["sign_off"] is None
    assert other.patch(RUN, json={"threshold": 0.2}).status_code == 200


def test_a_signature_is_only_for_the_verdict_that_was_read(unsure):
    read = re.search(r'name="stamp" value="(\w+)"', unsure.get("/projects/1/runs/1").text)[1]
    stamp = unsure.patch(RUN, json={"threshold": 0.99}).json()["stamp"]
    refused = unsure.post("/projects/1/runs/1/sign-off", data={"note": "Fixed", "stamp": read})
    assert (refused.status_code, "now “harmed”" in refused.text) == (409, True)
    assert unsure.get(RUN).json()["sign_off"] is None
    assert unsure.put(f"{RUN}/sign-off", json={"stamp": stamp}).json()["sign_off"]


def test_pictures_photos_and_validation_follow_the_threshold(unsure):
    before, results = (
        unsure.get(f"{RUN}/results").json(),
        unsure.patch(RUN, json={"threshold": 0.99}).json(),
    )
    pairs = results["gallery"]["pairs"]
    assert [pair["student"] for pair in pairs] == [pair["chances"][1] >= 0.99 for pair in pairs]
    assert sum(pair["student"] for pair in pairs) < sum(
        pair["student"] for pair in before["gallery"]["pairs"]
    )
    assert results["run"]["validation"] < 0.5 < before["run"]["validation"]
    newly_wrong = sum((photo["student"] != photo["label"]) * 2 - 1 for photo in results["differing"])
    assert newly_wrong == sum(cost["student_wrong"] - cost["teacher_wrong"] for cost in results["costs"]) > 0
    assert Image.open(io.BytesIO(unsure.get(f"{RUN}/pictures/{results['differing'][0]['picture']}").content))


def test_harm_is_the_headline_and_a_harmed_run_is_not_best(unsure):
    results = unsure.patch(RUN, json={"threshold": 0.99}).json()
    assert results["sentence"].startswith("Accuracy on untouched “good” photos fell from")
    assert [run["best"] for run in unsure.get(f"{API}/runs").json()] == [False]


def test_the_next_round_takes_budget_and_threshold_from_the_run_that_made_its_model(after_run):
    student = after_run.patch(RUN, json={"budget": 0.07, "threshold": 0.4}).json()["run"]["student_id"]
    unrelated = after_run.post(f"{API}/runs", json={"budget": 0.5}).json()
    after_run.post(f"/api/jobs/{unrelated['job_id']}/cancel")
    started = after_run.post(f"{API}/runs", json={"model_id": student}).json()
    assert (started["budgets"], started["threshold"]) == ([0.07, 0.07], 0.4)
    assert "budget 7 points · threshold 0.4" in after_run.get("/projects/1/runs/3").text


def test_the_next_round_repairs_the_student_and_keeps_the_earlier_flag(after_run):
    student = after_run.get(RUN).json()["student_id"]
    after_run.post("/projects/1/extractions", data={"model_id": student})
    run_jobs()
    second = retrain(after_run, epochs=1)
    assert (second["round"], second["teacher_id"]) == (2, student)
    assert [flag["name"] for flag in second["flags"] if flag["status"]] == ["red mark"]
    line = after_run.get(f"{API}/line").json()
    assert [step["run"] and step["run"]["id"] for step in line] == [None, 1, 2]
    assert [run["best"] for run in after_run.get(f"{API}/runs").json()] == [True, False]

    assert "Open round 2" in after_run.get("/projects/1/runs/1").text
    assert "Go back to round 1" in after_run.get("/projects/1/runs").text
    after_run.post("/projects/1/extractions", data={"model_id": 1})
    assert [run["best"] for run in after_run.get(f"{API}/runs").json()] == [False, True]


def test_a_run_is_not_found_through_another_project(after_run, verdict_files):
    other = import_project(verdict_files, "other")
    for ending in ("", "/results", "/report", "/pictures/1.jpg"):
        assert after_run.get(f"/api/projects/{other.id}/runs/1{ending}").status_code == 404
