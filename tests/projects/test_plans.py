"""The plan of an import, from the command line and the API, and the ways out of one that failed."""

import PIL.Image
import pytest
import timm
import torch

from conceptloop.app.database import transaction
from conceptloop.app.projects.records import Import
from conceptloop.synthetic import write_parts
from conceptloop.worker.loading import load_classifier, load_dataset
from tests.projects.test_api import SETTINGS, create, upload
from tests.support.clients import client_of, run_jobs
from tests.support.files import encoded, photos, read_folder, write_folder
from tests.support.projects import images_of, reload, stored_keys
from tests.support.user import tiny


@pytest.fixture
def by_day(user_files):
    """The user's parts in the folders of two days, and a table of their classes."""
    contents, rows = {}, ["Bild;Befund;Kamera"]
    for at, (path, data) in enumerate(read_folder(user_files.images).items()):
        contents[f"{('Montag', 'Dienstag')[at % 2]}/{at}.png"] = data
        rows.append(f"{at};{path.partition('/')[0]};{'ABC'[at % 3]}")
    return contents | {"qs.csv": "\n".join(rows).encode()}


@pytest.fixture(autouse=True)
def no_extraction(monkeypatch):
    monkeypatch.setattr("conceptloop.worker.jobs.import_project.start_extraction", lambda db, project: None)


def newest(client):
    return client.get("/api/projects/1/imports").json()[0]


def test_the_command_refuses_a_doubt_and_a_dry_run_stores_nothing(home, cli, user_files, by_day, tmp_path):
    options = *user_files.options, "--images", write_folder(tmp_path / "set", by_day)
    refused = cli("create", "parts", *options)
    assert refused.status == 1 and "--labels with one of “folders”, “qs.csv”" in refused.err
    answers = "--labels", tmp_path / "set/qs.csv", "--label-column", "befund", "--exclude", "0.png"
    plan = cli("create", "parts", *options, *answers, "--dry-run", "--json").json()
    assert (plan["classes"], plan["images"], plan["columns"]) == (
        ["defective", "good"],
        79,
        ["sub-folder", "Kamera"],
    )
    assert not stored_keys() and cli("extract", "parts").status == 1

    made = cli("create", "parts", *options, *answers)
    assert made.out.index("79 images of 2 classes") < made.out.index("Accuracy: ")
    assert "too few held-out photos" in made.out
    columns = load_dataset(reload(2), images_of(2)).columns
    assert {name: set(cells) for name, cells in columns.items()} == {
        "original size": {"48 × 48"},
        "sub-folder": {"Montag", "Dienstag"},
        "Kamera": set("ABC"),
    }


@pytest.mark.parametrize("how", ["as the images", "from elsewhere"])
def test_naming_a_table_settles_that_it_has_the_labels(home, cli, by_day, tmp_path, how):
    write_folder(tmp_path / "set", by_day)
    (tmp_path / "new.csv").write_bytes(by_day["qs.csv"])
    options = (
        (tmp_path / "set/qs.csv",)
        if how == "as the images"
        else (tmp_path / "set", "--labels", tmp_path / "new.csv")
    )
    plan = cli("create", "parts", "--images", *options, "--label-column", 2, "--dry-run", "--json").json()
    assert plan["classes"] == ["defective", "good"]


def test_a_question_is_answered_without_uploading_again_and_only_once(client, user_files, by_day):
    create(client, by_day, user_files.weights.read_bytes())
    assert "--labels" in run_jobs(allow_failure=True)[0].error
    first = newest(client)
    assert first["waiting"] and [each["name"] for each in first["plan"]["questions"]] == ["labels"]
    reading = {"labels": "qs.csv", "label_column": "Befund"}
    client.post(f"/api/projects/1/imports/{first['id']}/plan", json={"reading": reading, "dry_run": True})
    run_jobs()
    second = newest(client)
    assert second["waiting"] and sum(second["plan"]["counts"]["drawn"]) == 80 and not reload(1).ready
    assert client.get("/projects/1").text.count("data:image/jpeg") == 8
    assert client.post(f"/api/projects/1/imports/{first['id']}/plan", json={}).status_code == 409
    statuses = [
        client.post(f"/api/projects/1/imports/{second['id']}/plan", json={"reading": reading}).status_code
        for _ in range(2)
    ]
    run_jobs()
    assert (
        statuses == [202, 409]
        and reload(1).classes == ["defective", "good"]
        and reload(1).score.accuracy > 0.9
    )


def test_a_failed_import_takes_another_table_and_has_a_model_trained(client, user_files, by_day):
    table = by_day.pop("qs.csv").replace(b"Befund", b"label")
    create(client, {path.partition("/")[2]: data for path, data in by_day.items()}, b"no weights")
    assert "do not say which class" in run_jobs(allow_failure=True)[0].error
    brought = {"upload": upload(client, {"labels.csv": table}).json()["id"]}
    client.post(f"/api/projects/1/imports/{newest(client)['id']}/plan", json={"table": brought})
    assert run_jobs(allow_failure=True)[0].error and newest(client)["plan"]["classes"] == [
        "defective",
        "good",
    ]
    assert "How the files were read" in client.get("/projects/1").text
    client.post(
        "/api/projects/1/corrections", json={"start": "scratch", "settings": SETTINGS | {"size": [8, 8]}}
    )
    run_jobs()
    assert reload(1).image_count == 80 and not any(key.startswith("uploads") for key in stored_keys())


def test_other_weights_start_from_the_new_file(client, user_files, tmp_path):
    for name in ("test_resnet", "test_efficientnet"):
        torch.save(timm.create_model(name, num_classes=2).state_dict(), tmp_path / name)
    settings = {"arch": "test_resnet", "size": [16, 16], "mean": [0.1], "std": [0.9]}
    create(client, photos("a/1.png", "b/2.png"), (tmp_path / "test_resnet").read_bytes(), settings=settings)
    run_jobs()
    weights = upload(client, weights=(tmp_path / "test_efficientnet").read_bytes()).json()["id"]
    client.post(
        "/projects/1/corrections", data={"start": "weights", "weights": weights, "arch": "", "name": "v2"}
    )
    run_jobs()
    spec = reload(1).teacher.spec
    assert (reload(1).name, spec.name, spec.mean) == (
        "v2",
        "test_efficientnet",
        timm.get_pretrained_cfg(spec.name).mean,
    )


def test_weights_that_tie_are_asked_about_on_the_page(client, user_files, tmp_path):
    weights = torch.load(user_files.weights)
    averaged = {key: value * 1.01 if value.is_floating_point() else value for key, value in weights.items()}
    torch.save({"state_dict": weights, "state_dict_ema": averaged}, tmp_path / "w.pt")
    create(client, read_folder(user_files.images), (tmp_path / "w.pt").read_bytes())
    assert "--weights-key" in run_jobs(allow_failure=True)[0].error
    assert 'name="weights_key" value="state_dict_ema"' in client.get("/projects/1").text
    client.post("/projects/1/imports/1/settings", data={"weights_key": "state_dict_ema"})
    run_jobs()
    key = next(iter(weights))
    assert torch.equal(load_classifier(reload(1).teacher, "cpu").network.state_dict()[key], averaged[key])


def test_the_settings_form_states_only_what_was_changed(imported):
    shown = {
        "classes": "defective\ngood",
        "size": "32",
        "mean": "0.485,0.456,0.406",
        "interpolation": "bilinear",
    }
    client_of().post("/projects/1/corrections", data=shown | {"std": "0.5", "name": "typed too"})
    with transaction() as db:
        stated = db.get(Import, 2).order.choices.model_dump(exclude_none=True)
    assert (set(stated), reload(1).name) == ({"arch", "size", "std"}, "typed too")


def test_near_copies_share_a_drawn_split_and_are_marked_across_given_ones(home, cli, user_files, tmp_path):
    write_parts(tmp_path / "set/train", 60, size=96, marked=(1.0, 0.0))
    for path in sorted((tmp_path / "set/train").glob("*/*"))[::6]:
        copy = encoded(
            PIL.Image.open(path).convert("RGB").point(lambda value: 0.9 * value), "JPEG", quality=95
        )
        write_folder(tmp_path / "set/test", {f"{path.parent.name}/copy of {path.stem}.jpg": copy})
    options = *user_files.options, "--size", 64, "--json"
    made = cli("create", "given", *options, "--images", tmp_path / "set").json()
    marked = [image for image in images_of() if image.lookalike]
    copies = [image for image in images_of() if image.split == "test"]
    assert made["lookalikes"] == len(marked) and marked == copies and len(copies) == 10
    assert (
        f"{len(marked)} held-out photos have a near copy in training" in client_of().get("/projects/1").text
    )

    write_folder(tmp_path / "mixed", read_folder(tmp_path / "set/train") | read_folder(tmp_path / "set/test"))
    assert cli("create", "drawn", *options, "--images", tmp_path / "mixed").json()["lookalikes"] == 0
    splits = {image.path.rpartition("/")[2][:-4]: image.split for image in images_of(2)}
    assert all(splits[name.removeprefix("copy of ")] == split for name, split in splits.items())


def test_a_model_with_several_outputs_becomes_a_project_about_one(home, cli, tmp_path):
    torch.save(tiny.for_classes(3).state_dict(), tmp_path / "w.pt")
    findings = ["Effusion|Mass", "No Finding", "Mass", "Edema|Effusion"] * 2
    rows = "file,Finding Labels\n" + "".join(f"{at}.png,{cell}\n" for at, cell in enumerate(findings))
    write_folder(tmp_path / "set", photos(*(f"{at}.png" for at in range(8))) | {"t.csv": rows})
    options = (
        "--images",
        tmp_path / "set",
        "--weights",
        tmp_path / "w.pt",
        "--arch",
        f"{tiny.__file__}:for_classes",
        "--size",
        8,
    )
    assert "--target with one of “Edema”, “Effusion”, “Mass”" in cli("create", "x", *options).err
    made = cli(
        "create", "x", *options, "--target", "Mass", "--classes", "Mass,Edema,Effusion", "--json"
    ).json()
    assert (made["classes"], made["model"]["target"]) == (["no Mass", "Mass"], 0)
    assert [(image.label, image.outputs) for image in images_of(2)][:2] == [(1, [1, 0, 1]), (0, [0, 0, 0])]

    write_folder(tmp_path / "more", photos("Mass/8.png"))
    write_folder(tmp_path / "listed", photos("9.png") | {"t.csv": "file,labels\n9.png,Edema"})
    assert [cli("add", "x", "--images", tmp_path / name).status for name in ("more", "listed")] == [0, 0]
    assert [image.outputs for image in images_of(2)[8:]] == [[1, -1, -1], [0, 1, 0]]
    assert cli("correct", "x", "--target", "Effusion", "--json").json()["classes"] == [
        "no Effusion",
        "Effusion",
    ]
    assert [image.label for image in images_of(2)] == [1, 0, 0, 1] * 2 + [0]
