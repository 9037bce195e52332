import csv
import io

import pytest
import timm
import torch

from conceptloop.synthetic import write_parts
from tests.support.clients import client_of, new_user, run_jobs
from tests.support.projects import fit, users_batch
from tests.support.runs import API, rate, write_chipped_parts


def statuses(printed):
    return [(concept["name"], concept["status"]) for concept in printed["concepts"]]


@pytest.fixture(scope="module")
def other_architecture(tmp_path_factory):
    """The options for two models of another architecture and size. Only `leaning` could go by the mark."""
    folder, options = tmp_path_factory.mktemp("versions"), {}
    write_parts(folder / "leaning", 200, size=32, marked=(1.0, 0.0), seed=5)
    write_chipped_parts(folder / "clean", 200, marked=(0.5, 0.5), seed=5)
    for name, steps in (("leaning", 80), ("clean", 150)):
        torch.manual_seed(0)
        network = timm.create_model("test_resnet", num_classes=2)
        torch.save(
            fit(network, *users_batch(folder / name, size=48), steps=steps).state_dict(),
            folder / f"{name}.pt",
        )
        options[name] = "--weights", folder / f"{name}.pt", "--arch", "timm:test_resnet", "--size", 48
    return options


def test_the_audit_fails_the_imported_model_and_writes_its_report(flagged, cli, tmp_path):
    done = cli("check", "parts", "--report", tmp_path / "audit.html", "--json")
    assert (done.status, done.json()["ruling"], statuses(done.json())) == (
        3,
        "fails",
        [("red mark", "remains")],
    )
    assert "must not have been trained on the held-out photos" in done.err
    report = (tmp_path / "audit.html").read_text("utf-8")
    assert "the audit of a model" in report
    assert "Reviewed model" not in report + flagged.get("/projects/1/checks/1").text


def test_an_exported_student_is_known_again_and_judged_as_its_run_was(after_run, cli, tmp_path):
    after_run.patch(f"{API}/runs/1", json={"threshold": 0.45})
    cli("export", "parts", "--weights", tmp_path / "v2.safetensors")
    done = cli("check", "parts", "--weights", tmp_path / "v2.safetensors", "--json")
    assert (done.status, statuses(done.json())) == (0, [("red mark", "gone")])
    run, check = (after_run.get(f"{API}/{kind}/1/results").json() for kind in ("runs", "checks"))
    assert [check[key] for key in ("verdict", "flags", "groups", "threshold")] == [
        run[key] for key in ("verdict", "flags", "groups", "threshold")
    ]
    assert [model["name"] for model in after_run.get(f"{API}/models").json()] == [
        "Imported model",
        "Model of run 1",
    ]


def test_models_of_another_architecture_and_size_are_judged_by_what_they_learnt(
    flagged, cli, other_architecture
):
    leaning, clean = (
        cli("check", "parts", *other_architecture[name], "--json") for name in ("leaning", "clean")
    )
    assert (leaning.status, statuses(leaning.json())) == (3, [("red mark", "remains")])
    assert (clean.status, statuses(clean.json())) == (0, [("red mark", "gone")])
    models = flagged.get(f"{API}/models").json()
    assert [(each["name"], each["ruling"]) for each in models[1:]] == [
        ("leaning.pt", "fails"),
        ("clean.pt", "passes"),
    ]
    assert models[0]["reliance"] > 0.5 > models[2]["reliance"]
    assert "clean.pt" in flagged.get("/projects/1/models").text


def test_any_version_can_be_repaired_or_reviewed(flagged, cli, other_architecture):
    model = cli("check", "parts", *other_architecture["leaning"], "--json").json()["model"]
    repaired = cli("retrain", "parts", "--model", model, "--epochs", 1, "--json").json()
    assert (flagged.get(f"{API}/runs/1").json()["teacher_id"], len(repaired["concepts"])) == (model, 1)
    flagged.post("/projects/1/extractions", data={"model_id": model, "count": 4})
    run_jobs()
    assert [each["id"] for each in flagged.get(f"{API}/models").json() if each["under_review"]] == [model]
    assert flagged.get(f"{API}/line").json()[0]["model_id"] == model
    assert (
        cli("check", "parts", "--model", model, "--json").json()["ruling"] == "fails"
    )  # the flag stays a test


def test_with_nothing_flagged_no_model_can_be_cleared(flagged, cli):
    rate(flagged, 0, "fine")
    done = cli("check", "parts")
    assert (done.status, "cannot be cleared" in done.out, "No concept is flagged" in done.err) == (
        3,
        True,
        True,
    )


def test_an_engineer_uploads_weights_but_names_no_path_and_a_double_click_checks_once(flagged, user_files):
    engineer = client_of(new_user("engineer", "engineer", project_id=1, project_role="engineer"))
    assert (
        engineer.post(f"{API}/checks", json={"weights": {"path": str(user_files.weights)}}).status_code == 403
    )
    assert engineer.post("/projects/1/checks", data={"weights": ""}).status_code == 400
    upload = engineer.post(
        "/api/uploads", files={"weights": ("w.pt", user_files.weights.read_bytes())}
    ).json()
    form = {"weights": upload["id"], "version": "", "threshold": "", "arch": "", "size": ""}
    assert {engineer.post("/projects/1/checks", data=form).url.path for _ in range(2)} == {
        "/projects/1/checks/1"
    }
    assert engineer.get(f"{API}/checks/1/results").status_code == 409
    run_jobs()
    check = engineer.get(f"{API}/checks/1").json()
    assert (check["model_id"], check["ruling"]) == (1, "fails")  # they are the imported weights


def test_weights_that_cannot_be_read_are_an_error_and_no_version(flagged, cli, tmp_path):
    (tmp_path / "notes.pt").write_text("not weights")
    refused = cli("check", "parts", "--weights", tmp_path / "notes.pt", "--json")
    assert (refused.status, refused.out) == (1, "")
    assert "could not be checked" in flagged.get("/projects/1/checks/1").text
    assert len(flagged.get(f"{API}/models").json()) == 1


def test_the_held_out_list_names_exactly_the_photos_that_a_check_sees(flagged, cli, tmp_path):
    cli("models", "parts", "--held-out", tmp_path / "held.csv")
    assert (tmp_path / "held.csv").read_bytes() == flagged.get(f"{API}/held-out.csv").content
    rows = list(csv.DictReader(io.StringIO((tmp_path / "held.csv").read_text("utf-8-sig"))))
    assert {row["split"] for row in rows} == {"test"}
    assert len(rows) == sum(flagged.get(API).json()["counts"]["test"])
