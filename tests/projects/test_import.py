"""The import from end to end, through the command line."""

import io
import shutil

import numpy as np
import PIL.Image
import pytest
import safetensors.torch
import timm
import torch
from sqlalchemy import func, select

from conceptloop.app.database import transaction
from conceptloop.app.projects import pictures
from conceptloop.app.projects.records import Project
from conceptloop.runtime.data import predict
from conceptloop.synthetic import write_parts
from conceptloop.worker.loading import load_classifier, load_dataset, new_classifier
from tests.support.files import encoded, noise, photos, read_folder, write_folder, zipped
from tests.support.homes import using
from tests.support.projects import fit, images_of, reload, stored_keys, users_batch
from tests.support.user import tiny

pytestmark = pytest.mark.usefixtures("home")


def logits_of(project_id=1):
    project = reload(project_id)
    return predict(load_classifier(project.teacher, "cpu"), load_dataset(project, images_of(project_id)))


@pytest.fixture
def create(cli, user_files, monkeypatch):
    """`create` with the user's files. Later options win."""
    monkeypatch.setattr("conceptloop.models.diagnosis._SEARCH_SECONDS", 0)  # untrained models fit no setting

    def run(*options, name="parts", refused=False):
        result = cli("create", name, *user_files.options, *options, "--json")
        assert result.status == int(refused), result.err
        return result.err if refused else result.json()

    return run


def assert_nothing_is_left():
    with transaction() as db:
        assert db.scalar(select(func.count()).select_from(Project)) == 0
    assert not stored_keys()


def test_the_model_gives_the_logits_of_the_users_own_code(create, user_files):
    made = create()
    assert (made["classes"], made["images"], made["skipped"]) == (["defective", "good"], 80, [])
    batch, labels = users_batch(user_files.images)
    network = tiny.build().eval()
    network.load_state_dict(torch.load(user_files.weights))
    expected = network(batch).detach()
    assert np.abs(logits_of() - expected.numpy()).max() < 1e-4
    held_out = [image.split != "train" for image in images_of()]
    assert made["accuracy"] == pytest.approx((expected.argmax(1) == labels)[held_out].float().mean().item())
    assert [image.predicted for image in images_of()] == expected.argmax(1).tolist()
    assert made["advice"] is None


def test_folders_a_zip_and_a_table_give_the_same_project(create, user_files, tmp_path):
    contents = read_folder(user_files.images)
    (tmp_path / "parts.zip").write_bytes(zipped({f"export/{path}": data for path, data in contents.items()}))
    table = "Week 12\nfile;label\n" + "".join(
        f"FLAT\\{path.split('/')[1]};{path.split('/')[0]}\n" for path in contents
    )
    flat = {f"flat/{path.split('/')[1]}": data for path, data in contents.items()}
    write_folder(tmp_path / "set", flat | {"labels.csv": table.encode("utf-8-sig")})
    for images in (user_files.images, tmp_path / "parts.zip", tmp_path / "set"):
        create("--images", images, name=images.name)
    facts = [
        {(image.sha256, image.label, image.split) for image in images_of(number)} for number in (1, 2, 3)
    ]
    assert facts[0] == facts[1] == facts[2]
    assert {split for _, _, split in facts[0]} == {"train", "val", "test"}


def test_the_report_names_what_was_skipped_and_what_is_missing(create, tmp_path):
    torch.save(tiny.for_classes(3).state_dict(), tmp_path / "three.pt")
    good = photos(
        *(
            f"{split}/{label}/{number}.png"
            for split in ("train", "test")
            for label in "abc"
            for number in range(4)
        )
    )
    good = {path: data for path, data in good.items() if not path.startswith("test/b")}
    whole = encoded(noise(0, (64, 64)), "JPEG")
    pages = encoded(noise(1), "TIFF", save_all=True, append_images=[PIL.Image.new("RGB", (12, 12))])
    odd = {
        "train/a/cut.jpg": whole[: len(whole) // 2],
        "test/a/again.png": good["train/a/0.png"],
        "train/b/both.png": whole,
        "train/c/both.png": whole,
        "train/c/pages.tif": pages,
    }
    folder = write_folder(tmp_path / "set", good | odd)
    made = create(
        "--images", folder, "--weights", tmp_path / "three.pt", "--arch", f"{tiny.__file__}:for_classes"
    )
    assert (made["classes"], made["images"], made["counts"]["test"]) == (["a", "b", "c"], 21, [4, 0, 4])
    assert [each["file"] for each in made["skipped"]] == sorted(set(odd) - {"train/c/pages.tif"})
    assert "“b” has no test images." in made["notes"]
    assert any("first or primary" in note and "pages.tif" in note for note in made["notes"])
    assert {image.label for image in images_of() if "/c/" in image.path} == {2}


def test_every_format_sample_is_imported_and_shown(create, client, shared_data, tmp_path):
    shutil.copytree(shared_data / "formats", tmp_path / "set", copy_function=shutil.copyfile)
    torch.save(tiny.for_classes(4).state_dict(), tmp_path / "four.pt")
    options = "--weights", tmp_path / "four.pt", "--arch", f"{tiny.__file__}:for_classes"
    made = create("--images", tmp_path / "set", *options)
    assert (made["classes"], made["skipped"]) == (["exif", "heic", "pillow", "pngsuite"], [])
    assert made["images"] == sum(
        path.suffix not in (".json", ".txt") for path in (tmp_path / "set").rglob("*.*")
    )
    (note,) = (note for note in made["notes"] if "first or primary" in note)
    assert all(name in note for name in ("multipage.tiff", "iss634.webp", "sugarshack.mpo", "zPug_3.heic"))
    seen = load_dataset(reload(1), images_of()).pictures
    for row, image in enumerate(images_of()):
        shown = client.get(f"/projects/1/images/{image.id}/picture").content
        assert np.array_equal(PIL.Image.open(io.BytesIO(shown)), seen[np.array([row])][0])
        assert pictures.original(image) == (tmp_path / "set" / image.path).read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--arch", "resnet18"), "The weights do not fit resnet18"),
        (("--classes", "defective,good,other"), "has 2 outputs, but there are 3 classes"),
        (("--classes", "defective,fine"), "images of “good”"),
        (("--mean", "1,2"), "The mean “1,2” cannot be used: give one value, or three"),
        (("--std", "0"), "The std “0” cannot be used"),
        (("--size", "large"), "The size “large” cannot be used"),
        (("--resize", "16"), "too small for a crop of 32"),
        (("--weights", "absent.pt"), "There is no file or folder absent.pt"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing_behind(create, options, message):
    assert message in create(*options, refused=True)
    assert_nothing_is_left()


def test_an_import_that_fails_late_leaves_nothing_behind_and_frees_its_name(create, tmp_path):
    folder = write_folder(tmp_path, photos("a/1.png") | {"b/1.png": b"no image"})
    assert "“b/1.png” is not an image" in create("--images", folder, refused=True)
    assert_nothing_is_left()
    create()
    assert "already" in create(refused=True)
    assert len(images_of(2)) == 80


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"MAX_FILES": 79}, "more than 79 files"),
        ({"MAX_UNPACKED_GB": 1e-5}, "past the limit of 10 kB"),
        ({"MAX_MEGAPIXELS": 1e-3}, "48 × 48 pixels, past the limit of 1,000"),
    ],
)
def test_the_limits_are_settings(create, setting, message):
    with using(**{f"CONCEPTLOOP_{name}": value for name, value in setting.items()}):
        assert message in create(refused=True)
        assert_nothing_is_left()


def test_a_model_that_cannot_be_retrained_is_refused_at_once(create, tmp_path):
    (tmp_path / "cut.py").write_text(
        "from tests.support.user import tiny\n"
        "def build():\n"
        "    network = tiny.build()\n"
        "    network[3].register_forward_hook(lambda module, inputs, output: output.detach())\n"
        "    return network"
    )
    assert "cannot be retrained" in create("--arch", f"{tmp_path}/cut.py:build", refused=True)


def test_swapped_classes_are_noticed_and_fixed_without_the_files(cli, create, user_files, tmp_path):
    folder = shutil.copytree(user_files.images, tmp_path / "gone")
    (folder / "defective").rename(folder / "pitted")
    made = create("--images", folder)
    assert made["accuracy"] < 0.1 and made["advice"]["fix"]["classes"] == ["pitted", "good"]
    before, keys = images_of(), stored_keys()
    shutil.rmtree(folder)
    fixed = cli("correct", "parts", "--fix", "--json").json()
    assert (fixed["name"], fixed["classes"], fixed["advice"]) == ("parts", ["pitted", "good"], None)
    assert fixed["accuracy"] == pytest.approx(1 - made["accuracy"])
    assert [(new.path, new.split, 1 - new.label) for new in images_of()] == [
        (old.path, old.split, old.label) for old in before
    ]
    assert not keys & stored_keys()


def test_a_correction_after_ratings_is_a_new_project_and_loses_nothing(cli, create):
    create()
    first = cli("extract", "parts", "--json").json()["concepts"][0]["id"]
    cli("rate", "parts", f"{first}=0")
    corrected = cli("correct", "parts", "--size", "24x40", "--json").json()
    assert (corrected["name"], reload(1).size, reload(2).size) == ("parts (2)", (32, 32), (24, 40))
    assert cli("rate", "parts", f"{first}=0.1").status == 0
    assert cli("delete", "parts", "--yes").status == 0
    assert logits_of(2).shape == (80, 2)
    assert all(key.startswith(reload(2).prefix) for key in stored_keys())


def test_a_correction_that_fails_changes_nothing(cli, create):
    create()
    keys, logits = stored_keys(), logits_of()
    assert "3 classes" in cli("correct", "parts", "--classes", "good,defective,other").err
    assert stored_keys() == keys and np.array_equal(logits_of(), logits)


def test_without_weights_a_model_is_trained_from_a_local_stand_in(cli, user_files, tmp_path):
    torch.manual_seed(0)
    public = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(public, tmp_path / "test_resnet.safetensors")
    options = "--images", user_files.images, "--arch", "test_resnet", "--size", 32, "--epochs", 1, "--json"
    assert (
        "--train" in cli("create", "parts", *options, "--weights", tmp_path / "test_resnet.safetensors").err
    )
    with using(CONCEPTLOOP_PRETRAINED=tmp_path):
        assert cli("create", "parts", *options).json()["model"]["outputs"] == 2
        teacher = reload(2).teacher
        start = (
            new_classifier(teacher, "test_resnet", pretrained=True, device="cpu")[0].network.conv1[0].weight
        )
        trained = load_classifier(teacher, "cpu").network.conv1[0].weight
    assert torch.equal(start, public["conv1.0.weight"])
    assert 0 < (trained - start).abs().max() < 0.05


@pytest.mark.parametrize(
    "head", [torch.nn.Linear(96, 1), torch.nn.Sequential(torch.nn.Dropout(), torch.nn.Linear(96, 2))]
)
def test_a_new_model_in_the_teachers_architecture_can_take_its_place(create, tmp_path, head):
    theirs = timm.create_model("test_resnet", in_chans=1)
    theirs.fc = head
    torch.save(theirs.state_dict(), tmp_path / "w.pt")
    create("--weights", tmp_path / "w.pt", "--arch", "test_resnet", "--mean", "0.3", "--std", "0.1")
    teacher = reload(1).teacher
    same, spec = new_classifier(teacher, teacher.spec.arch, pretrained=False, device="cpu")
    assert not torch.equal(same.network.layer1[0].conv1.weight, theirs.layer1[0].conv1.weight)
    theirs.load_state_dict(same.network.state_dict(), strict=True)
    assert (spec.mean, spec.std, spec.outputs) == ((0.3,), (0.1,), teacher.spec.outputs)
    assert new_classifier(teacher, "test_convnext", pretrained=False, device="cpu")[1].mean == (0.3,) * 3


def test_a_large_set_is_scored_on_a_sample_of_every_class(create, tmp_path, monkeypatch):
    monkeypatch.setattr("conceptloop.worker.importing.SCORED", 20)
    write_parts(tmp_path, 60, size=48, seed=1, marked=(1.0, 0.0))
    made = create("--images", tmp_path)
    assert sum(count for _, _, count in made["confusion"]) == 20
    assert sorted(image.label for image in images_of() if image.predicted is not None) == [0] * 10 + [1] * 10


def _grey_with_one_logit(folder, user_files):
    torch.manual_seed(0)
    batch = users_batch(user_files.images, mean=(0.4,), std=(0.2,))
    network = fit(tiny.grey_with_one_logit(), *batch, steps=20)
    return (
        network,
        batch[0],
        ("--arch", f"{tiny.__file__}:grey_with_one_logit", "--mean", "0.4", "--std", "0.2"),
    )


def _hundred_classes(folder, user_files):
    write_folder(folder, photos(*(f"{label}/{number}.png" for label in range(100) for number in range(3))))
    torch.manual_seed(0)
    network = fit(tiny.for_classes(100), *users_batch(folder, size=16), steps=20)
    return (
        network,
        users_batch(folder, size=16)[0],
        ("--arch", f"{tiny.__file__}:for_classes", "--images", folder, "--size", 16),
    )


@pytest.mark.parametrize("case", [_grey_with_one_logit, _hundred_classes])
def test_an_unusual_model_goes_through_the_whole_loop(cli, create, user_files, tmp_path, case):
    network, batch, options = case(tmp_path / "set", user_files)
    torch.save(network.state_dict(), tmp_path / "w.pt")
    create("--weights", tmp_path / "w.pt", *options)
    expected = network(batch).detach().numpy()
    ours = logits_of()[:, -expected.shape[1] :]
    assert np.abs(np.sort(ours, 0) - np.sort(expected, 0)).max() < 1e-4
    first = cli("extract", "parts", "--concepts", 4, "--json").json()["concepts"][0]["id"]
    cli("rate", "parts", f"{first}=0")
    retrained = cli("retrain", "parts", "--epochs", 1, "--json")
    assert retrained.status == 0, retrained.err
    assert cli("export", "parts", "--weights", tmp_path / "out.safetensors").status == 0
    network.load_state_dict(safetensors.torch.load_file(tmp_path / "out.safetensors"), strict=True)
    assert network(batch).isfinite().all()
