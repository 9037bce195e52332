"""What is exported works without this project, and says what the dashboard says."""

import csv
import io
import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import onnxruntime
import PIL.Image
import pytest
import safetensors
import timm
import torch
from safetensors.torch import load_file

from conceptloop.app.database import transaction
from conceptloop.app.runs.records import Run
from conceptloop.images.decode import decode
from conceptloop.images.framing import Framing
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, ModelSpec
from conceptloop.models.usage import usage
from conceptloop.synthetic import write_parts
from tests.support.clients import client_of, run_jobs
from tests.support.files import encoded, noise, read_folder
from tests.support.projects import fit, import_project, users_batch
from tests.support.user import tiny

NAME = '=HYPERLINK("x")'


def plain_network():
    return timm.create_model("test_resnet", num_classes=2).eval()


@pytest.fixture(scope="module")
def repaired_home(homes, user_files, tmp_path_factory):
    weights = tmp_path_factory.mktemp("timm") / "weights.pth"
    torch.manual_seed(0)
    state = fit(plain_network(), *users_batch(user_files.images), steps=25).state_dict()
    torch.save({f"module.{key}": value for key, value in state.items()}, weights)
    with homes.new() as home:
        import_project(
            replace(user_files, weights=weights, arch="test_resnet"), mean=IMAGENET_MEAN, std=IMAGENET_STD
        )
        client = client_of()
        client.post("/api/projects/1/extractions", json={"count": 4}).raise_for_status()
        run_jobs()
        for answer in (0.5, 0):
            client.post(
                "/api/projects/1/concepts/1/ratings", json={"answer": answer, "name": NAME}
            ).raise_for_status()
        client.post("/api/projects/1/runs", json={"epochs": 1}).raise_for_status()
        run_jobs()
    return home


@pytest.fixture
def repaired(homes, repaired_home):
    with homes.new(copy_of=repaired_home):
        yield client_of()


def tried(client, photo):
    answer = client.post("/api/projects/1/trials", files={"photo": (photo.name, photo.read_bytes())})
    run_jobs()
    return client.get(f"/api/projects/1/trials/{answer.json()['id']}").json()


def test_safetensors_and_onnx_give_the_dashboards_logits(
    repaired, cli, user_files, tmp_path, monkeypatch, capsys
):
    with transaction() as db:
        db.get(Run, 1).threshold = 0.25
    exported = cli("export", "parts", "--weights", tmp_path / "m.safetensors", "--onnx", tmp_path / "m.onnx")
    assert exported.status == 0, exported.err
    assert repaired.get("/api/projects/1/runs/1/results.json").json()[0]["verdict"] in exported.out
    network, batch = plain_network(), users_batch(user_files.images)[0]
    network.load_state_dict(load_file(tmp_path / "m.safetensors"), strict=True)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    plain = network(batch).detach().numpy()
    for count in (1, 7):
        assert np.abs(session.run(None, {"images": batch[:count].numpy()})[0] - plain[:count]).max() < 1e-4
    photo = min(user_files.images.glob("*/*"))
    teacher, student = tried(repaired, photo)["predictions"]
    assert np.abs(student["logits"] - plain[0]).max() < 1e-4 < np.abs(teacher["logits"] - plain[0]).max()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.jpg").write_bytes(photo.read_bytes())
    for metadata in (
        safetensors.safe_open("m.safetensors", "pt").metadata(),
        session.get_modelmeta().custom_metadata_map,
    ):
        facts = [json.loads(metadata[key]) for key in ("classes", "size", "threshold")]
        assert facts == [["defective", "good"], [32, 32], 0.25]
        script = {}
        exec(metadata["usage"], script)
        assert np.abs(script["logits"].numpy() - student["logits"]).max() < 1e-4
        assert capsys.readouterr().out.strip() == facts[0][student["label"]]


def test_exported_weights_come_back_with_all_their_settings(repaired, cli, user_files, tmp_path):
    (tmp_path / "w").write_bytes(repaired.get("/api/projects/1/runs/1/weights").content)
    again = cli(
        "create", "again", "--images", user_files.images, "--weights", tmp_path / "w", "--json"
    ).json()
    assert again["model"] == repaired.get("/api/projects/1/model").json()["spec"]


@pytest.mark.parametrize(
    ("framing", "photo"),
    [
        (Framing(size=(16, 24), resize=28, interpolation="bicubic"), noise(0, (40, 50))),
        (
            Framing(size=(16, 16), grey=True, window=(10, 4095)),
            noise(0, (40, 50))[..., 0].astype(np.uint16) * 16,
        ),
        (Framing(size=(16, 16), resize=19, squash=True), noise(0, (40, 50))),
        (
            Framing(size=(16, 16), resize=19, interpolation="bicubic", convention="transformers"),
            noise(0, (40, 50)),
        ),
    ],
    ids=["cropped", "16-bit", "squashed", "as in transformers"],
)
def test_the_script_prepares_a_photo_as_the_import_does(framing, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.jpg").write_bytes(encoded(photo))
    safetensors.torch.save_file({}, "none")
    channels = 1 if framing.grey else 3
    code = "import torch", "model = nn.Flatten()"
    spec = ModelSpec(
        arch="", outputs=999, framing=framing, mean=(0.0,) * channels, std=(1.0,) * channels, code=code
    )
    script = {}
    exec(usage(spec, ["any"] * 1200, form="safetensors", file="none", threshold=0.5), script)
    ours = decode(encoded(photo), window=framing.known_window).picture(framing)[..., :channels]
    assert np.array_equal((script["batch"][0].permute(1, 2, 0) * 255).round(), ours)


def test_masks_are_palette_pngs_of_concept_ids_also_for_later_photos(repaired, cli, user_files, tmp_path):
    write_parts(tmp_path / "more", 4, size=40, seed=2)
    assert cli("add", "parts", "--images", tmp_path / "more").status == 0
    assert cli("export", "parts", "--masks", tmp_path / "masks").status == 0
    masks = read_folder(tmp_path / "masks")
    assert set(masks) == {
        f"{path}.png" for folder in (user_files.images, tmp_path / "more") for path in read_folder(folder)
    }
    opened = [PIL.Image.open(io.BytesIO(content)) for content in masks.values()]
    assert {(mask.mode, mask.size) for mask in opened} == {("P", (32, 32))}
    concepts = repaired.get("/api/projects/1/review").json()["concepts"]
    ids = {concept["number"] for concept in concepts if concept["kind"] == "region"}
    assert set(np.unique(np.stack(opened))) - {0} == ids

    job = repaired.post("/api/projects/1/exports/masks").json()
    assert job["state"] == "done"  # the same file is not made twice
    archive = zipfile.ZipFile(io.BytesIO(repaired.get(f"/api/projects/1/exports/{job['id']}").content))
    assert {name: archive.read(name) for name in archive.namelist()} == masks
    with transaction() as db:
        assert db.get(Run, 1).last_image_id == 80


def test_a_tried_image_has_the_concepts_of_its_stored_twin(repaired, cli, user_files, tmp_path):
    cli("export", "parts", "--masks", tmp_path)
    photo = min(user_files.images.glob("*/*"))
    stored = np.asarray(PIL.Image.open(tmp_path / f"{photo.relative_to(user_files.images)}.png"))
    trial = tried(repaired, photo)
    assert trial["regions"]
    for region in trial["regions"]:
        pixels = np.asarray(PIL.Image.open(io.BytesIO(repaired.get(region["mask"]).content)))
        assert (pixels.astype(bool) == (stored == region["concept_id"])).mean() > 0.99
    assert "The repaired model" in repaired.get(f"/projects/1/try?trial={trial['id']}").text
    refused = repaired.post("/api/projects/1/trials", files={"photo": ("notes.txt", b"text")})
    assert refused.json()["detail"] == "“notes.txt” is not an image in a known format."


def test_ratings_and_results_are_tables_in_which_text_stays_text(repaired, cli, tmp_path):
    for suffix in ("csv", "json"):
        options = "--ratings", tmp_path / f"ratings.{suffix}", "--results", tmp_path / f"results.{suffix}"
        assert cli("export", "parts", *options, "--report", tmp_path / "report.html").status == 0
    ratings, results = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("ratings", "results")
    )
    assert [(row["answer"], row["name"], row["newest"]) for row in ratings] == [
        (0.5, NAME, False),
        (0, NAME, True),
    ]
    assert results[0]["student"] == repaired.get("/api/projects/1/runs/1").json()["ias_after"]
    for name, rows, address in (("ratings", ratings, "exports"), ("results", results, "runs/1")):
        content = (tmp_path / f"{name}.csv").read_bytes()
        assert content == repaired.get(f"/api/projects/1/{address}/{name}.csv").content
        heading, *cells = csv.reader(io.StringIO(content.decode("utf-8-sig")))
        assert (heading, len(cells)) == (list(rows[0]), len(rows))
        assert any(f"'{NAME}" in row for row in cells)


def exported_rows(cli, option, path, *more):
    done = cli("export", "parts", option, path, *more)
    assert done.status == 0, done.err
    if path.suffix == ".json":
        return json.loads(path.read_text())
    return list(csv.DictReader(io.StringIO(path.read_text("utf-8-sig"))))


def test_results_name_the_concept_of_each_row_and_the_status_of_each_flag(after_run, cli, tmp_path):
    rows = exported_rows(cli, "--results", tmp_path / "results.json")
    (flag,) = after_run.get("/api/projects/1/runs/1/results").json()["flags"]
    edited = [row for row in rows if row["edit"] not in ("", "untouched")]
    (reliance,) = (row for row in rows if row["measure"] == "reliance")
    assert edited
    for row in (reliance, *edited):
        assert (row["concept"], row["concept_name"], row["status"]) == (
            flag["id"],
            "red mark",
            flag["status"],
        )
    assert (reliance["teacher"], reliance["student"]) == (flag["before"]["value"], flag["after"]["value"])


def test_predictions_have_both_models_answers_at_the_runs_threshold(repaired, cli, user_files, tmp_path):
    cli("export", "parts", "--run", 1, "--weights", tmp_path / "student")
    batch, labels = users_batch(user_files.images)
    cli("export", "parts", "--imported", "--weights", tmp_path / "teacher")
    chances = {}
    for role in ("teacher", "student"):
        network = plain_network()
        network.load_state_dict(load_file(tmp_path / role))
        chances[role] = network(batch).softmax(1)[:, 1].detach().numpy()
    thresholds = {"teacher": 0.5, "student": float(np.sort(chances["student"])[19:21].mean())}
    with transaction() as db:
        db.get(Run, 1).threshold = thresholds["student"]
    rows = exported_rows(cli, "--predictions", tmp_path / "p.json", "--run", 1)
    rows.sort(key=lambda row: row["file"])
    assert [row["label"] == "good" for row in rows] == labels.bool().tolist()
    for role, good in chances.items():
        said = good >= thresholds[role]
        assert [row[role] == "good" for row in rows] == said.tolist()
        assert np.allclose(
            [row[f"{role}_probability"] for row in rows], np.where(said, good, 1 - good), atol=1e-4
        )

    page = repaired.post("/projects/1/export/predictions?imported=true", follow_redirects=False).headers[
        "location"
    ]
    run_jobs()
    link = re.search(
        r'href="([^"]+)"[^>]*>(?:(?!</a>).)*Download the predictions', repaired.get(page).text, re.S
    )
    alone = list(csv.DictReader(io.StringIO(repaired.get(link[1]).content.decode("utf-8-sig"))))
    assert {row["file"]: (row["teacher"], row["student"]) for row in alone} == {
        row["file"]: (row["teacher"], "") for row in rows
    }
    held_out = exported_rows(cli, "--held-out", tmp_path / "held-out.csv")
    assert [row["file"] for row in held_out] == [row["file"] for row in rows if row["split"] == "test"] != []


def test_a_harmed_run_is_exported_only_by_name(repaired, cli, tmp_path):
    with transaction() as db:
        db.get(Run, 1).verdict = "harmed"
    refused = cli("export", "parts", "--weights", tmp_path / "w")
    assert refused.status == 1 and "--run 1" in refused.err and not (tmp_path / "w").exists()
    assert "Download the weights" not in repaired.get("/projects/1/export").text
    assert "Download the weights" in repaired.get("/projects/1/export?run=1").text
    assert cli("export", "parts", "--run", 1, "--weights", tmp_path / "w").status == 0


def test_a_model_that_was_trained_here_is_exported_before_any_run(home, cli, user_files, tmp_path):
    options = "--images", user_files.images, "--arch", user_files.arch, "--size", 32, "--epochs", 1
    assert cli("create", "parts", *options).status == 0
    done = cli("export", "parts", "--weights", tmp_path / "w")
    assert "not been repaired" in done.out
    network, client = tiny.build().eval(), client_of()
    network.load_state_dict(load_file(tmp_path / "w"))
    (shown,) = tried(client, min(user_files.images.glob("*/*")))["predictions"]
    assert (
        np.abs(network(users_batch(user_files.images)[0][:1]).detach().numpy() - shown["logits"]).max() < 1e-4
    )
    assert "/api/projects/1/model/weights" in client.get("/projects/1/export").text
    assert client.get("/api/projects/1/model/weights").status_code == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Say what to export"),
        (("--weights", "w"), "Retrain first"),
        (("--masks", "m"), "concepts"),
        (("--imported", "--results", "r"), "Only a run has results"),
        (("--imported", "--transformers", "t"), "not one of transformers"),
        (("--run", 7, "--onnx", "o"), "no run"),
    ],
)
def test_an_export_of_what_is_not_there_says_so(imported, cli, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = cli("export", "parts", *options)
    assert refused.status == 1 and message in refused.err
    assert not list(tmp_path.iterdir())
