"""What is exported works without this project, and says what the dashboard says."""

import csv
import io
import json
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
    ],
    ids=["cropped", "16-bit"],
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
    ids = {concept["number"] for concept in repaired.get("/api/projects/1/review").json()["concepts"]}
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


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "Say what to export"),
        (("--weights", "w"), "Retrain first"),
        (("--masks", "m"), "concepts"),
        (("--run", 7, "--onnx", "o"), "no run"),
    ],
)
def test_an_export_of_what_is_not_there_says_so(imported, cli, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    refused = cli("export", "parts", *options)
    assert refused.status == 1 and message in refused.err
    assert not list(tmp_path.iterdir())
