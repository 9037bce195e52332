from concurrent.futures import ThreadPoolExecutor

import pytest

from conceptloop.app.database import transaction
from conceptloop.app.runs.records import Run
from tests.support.clients import client_of, new_user, run_jobs
from tests.support.projects import TINY, import_project
from tests.support.runs import API, QUICK, rate, retrain


def test_a_double_click_starts_one_run(flagged):
    clients = [client_of() for _ in range(6)]
    with ThreadPoolExecutor(len(clients)) as pool:
        landed = set(pool.map(lambda client: client.post("/projects/1/runs").url.path, clients))
    assert landed == {"/projects/1/runs/1"}
    assert [run["id"] for run in flagged.get(f"{API}/runs").json()] == [1]


def test_other_settings_or_ratings_start_another_run(flagged):
    first, second = (flagged.post(f"{API}/runs", json={"seed": seed}).json()["id"] for seed in (0, 1))
    rate(flagged, 1, 0.5)
    assert len({first, second, flagged.post(f"{API}/runs").json()["id"]}) == 3


def test_every_project_numbers_its_runs_from_one(flagged, verdict_files):
    flagged.post(f"{API}/runs", json={"epochs": 1})
    flagged.post(f"/api/jobs/{flagged.get(f'{API}/runs/1').json()['job_id']}/cancel")
    other = f"/api/projects/{import_project(verdict_files, 'other', extract=True).id}"
    concept = flagged.get(f"{other}/review").json()["concepts"][0]["id"]
    flagged.post(f"{other}/concepts/{concept}/ratings", json={"answer": 0})
    started = flagged.post(f"{other}/runs").json()
    assert started["id"] == 1
    assert flagged.get(f"{other}/runs/1").json()["job_id"] == started["job_id"]


def test_a_cancelled_run_says_so_and_does_not_block_the_next(flagged):
    first = flagged.post(f"{API}/runs").json()
    flagged.post(f"/api/jobs/{first['job_id']}/cancel")
    assert "was cancelled" in flagged.get("/projects/1/runs/1").text
    assert flagged.post(f"{API}/runs").json()["id"] != first["id"]


def test_a_run_keeps_the_ratings_that_it_started_with(flagged):
    flagged.post(f"{API}/runs", json=QUICK)
    mark = rate(flagged, 0, "fine", name="renamed")
    run_jobs()
    concepts = flagged.get(f"{API}/runs/1/results").json()["concepts"]
    (used,) = [each["decision"] for each in concepts if each["decision"]["concept_id"] == mark]
    assert (used["name"], used["answer"], used["votes"][0]["who"]) == ("red mark", 0.0, "admin")


def test_retraining_needs_a_rating_with_an_importance(flagged):
    rate(flagged, 0, "fine")
    refused = flagged.post(f"{API}/runs")
    assert refused.status_code == 409
    assert "Rate at least one" in refused.json()["detail"]
    assert "Nothing to retrain on yet" in flagged.get("/projects/1/runs").text


def test_retraining_needs_concepts(imported):
    assert "no concepts yet" in client_of().post(f"{API}/runs").json()["detail"]
    assert "Nothing to retrain on yet" in client_of().get("/projects/1/runs").text


def test_bad_options_are_refused_by_name(flagged):
    for name, value in {
        "epochs": 0,
        "strength": -1,
        "learning_rate": 0,
        "setting": "tail",
        "epoch": 3,
    }.items():
        refused = flagged.post(f"{API}/runs", json={name: value})
        assert (refused.status_code, refused.json()["detail"].partition(":")[0]) == (422, name)
    assert "“new”" in flagged.post(f"{API}/runs", json={"arch": "resnet18"}).json()["detail"]
    assert flagged.get(f"{API}/runs").json() == []


def test_the_form_leaves_empty_and_hidden_fields_to_the_repair(flagged):
    form = {"setting": "head", "strength": "0", "epochs": "", "seed": "", "arch": "vgg11", "flips": "on"}
    assert flagged.post("/projects/1/runs", data=form).url.path == "/projects/1/runs/1"
    run = flagged.get(f"{API}/runs/1").json()
    assert run["new_model"] is None
    assert [run["options"][name] for name in ("setting", "strength", "epochs", "flips")] == [
        "head",
        0,
        None,
        True,
    ]


def test_only_an_administrator_may_name_a_factory(flagged):
    engineer = client_of(new_user("engineer", "engineer", project_id=1, project_role="engineer"))
    assert engineer.post(f"{API}/runs", json={"setting": "new", "arch": TINY}).status_code == 403
    assert engineer.post(f"{API}/runs", json={"setting": "new"}).json()["new_model"]["arch"] == TINY


def test_an_unknown_architecture_fails_the_run_in_plain_words(flagged):
    flagged.post(f"{API}/runs", json={"setting": "new", "arch": "resnet19"})
    (job,) = run_jobs(allow_failure=True)
    assert "resnet19" in job.error
    assert "The retraining failed" in flagged.get("/projects/1/runs/1").text
    assert flagged.get(f"{API}/runs/1/results").status_code == 409


@pytest.mark.parametrize(
    "options", [{"setting": "head"}, {"method": "core"}, {"setting": "new", "arch": "test_resnet"}]
)
def test_every_setting_and_method_ends_in_a_checked_student(flagged, options):
    run = retrain(flagged, epochs=1, **options)
    assert run["verdict"] in ("fixed", "improved", "not_fixed", "harmed", "inconclusive")
    assert run["options"]["strength"] > 0
    with transaction() as db:
        record = db.get(Run, 1)
        assert record.student.parent_id == record.teacher_id
        assert record.student.sha256 != record.teacher.sha256
        assert record.student.spec.name == options.get("arch", record.teacher.spec.name)
