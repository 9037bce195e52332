"""Folders that `save_pretrained` wrote, of tiny models that are built from a config."""

import json
import shutil
import sys

import huggingface_hub
import numpy as np
import PIL.Image
import pytest
import timm
import torch
import transformers

from conceptloop.errors import Refusal
from conceptloop.images.decode import Photo
from conceptloop.models.folders import read_model
from conceptloop.models.usage import transformers_configs
from conceptloop.runtime.data import Dataset, predict
from tests.support.files import noise
from tests.support.user import hugging_face

PHOTOS = [
    PIL.Image.fromarray(noise(seed, shape)) for seed, shape in enumerate([(50, 77), (91, 40), (20, 23)])
]


def our_logits(teacher):
    pictures = np.stack([Photo(photo, ()).picture(teacher.spec.framing) for photo in PHOTOS])
    return predict(teacher.model, Dataset(pictures, np.zeros(len(PHOTOS))))


def their_logits(folder):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(PHOTOS, return_tensors="pt")
    return model(**inputs).logits.detach().numpy()


@pytest.fixture
def folder(tmp_path):
    return hugging_face.save(tmp_path / "model", *hugging_face.resnet())


def change(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


@pytest.mark.parametrize("form", ["folder", "zip", "file", "shards"])
@pytest.mark.parametrize("kind", [hugging_face.resnet, hugging_face.vit])
def test_a_saved_model_gives_its_own_logits_and_classes(teacher_from, tmp_path, kind, form):
    folder = hugging_face.save(
        tmp_path / "model", *kind(), max_shard_size=4000 if form == "shards" else "1GB"
    )
    (folder / "training_args.bin").write_bytes(b"other")
    weights = {
        "zip": lambda: shutil.make_archive(tmp_path / "upload", "zip", tmp_path, "model"),
        "file": lambda: folder / "model.safetensors",
    }.get(form, lambda: folder)()
    teacher = teacher_from(weights)
    assert np.abs(our_logits(teacher) - their_logits(folder)).max() < 1e-4
    assert read_model(folder).classes == ["good", "defective"]


SQUARE = {"height": 32, "width": 32}


@pytest.mark.parametrize(
    "processor",
    [
        lambda: transformers.DeiTImageProcessor(size={"height": 37, "width": 37}, crop_size=SQUARE),
        lambda: transformers.CLIPImageProcessor(size={"shortest_edge": 35}, crop_size=SQUARE),
        lambda: transformers.ViTImageProcessor(size=SQUARE, do_normalize=False, rescale_factor=1 / 127),
    ],
    ids=["squashed, then cropped", "shorter side", "no normalisation"],
)
def test_other_processors_are_matched_and_written_back(teacher_from, tmp_path, processor):
    folder = hugging_face.save(tmp_path / "model", hugging_face.resnet()[0], processor())
    teacher, wanted = teacher_from(folder), their_logits(folder)
    assert np.abs(our_logits(teacher) - wanted).max() < 1e-4
    anew = type(teacher.spec)(**vars(teacher.spec) | {"processor": ""})
    for name, text in transformers_configs(anew, ["good", "defective"]).items():
        (folder / name).write_text(text)
    assert np.abs(their_logits(folder) - wanted).max() < 1e-4


def test_a_model_with_one_channel_gets_grey_photos(teacher_from, tmp_path):
    config = transformers.ResNetConfig(num_channels=1, embedding_size=8, hidden_sizes=[8], depths=[1])
    model = transformers.ResNetForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size=SQUARE, image_mean=[0.4], image_std=[0.2])
    wanted = model(**processor([photo.convert("L") for photo in PHOTOS], return_tensors="pt")).logits
    teacher = teacher_from(hugging_face.save(tmp_path, model, processor))
    assert np.abs(our_logits(teacher) - wanted.detach().numpy()).max() < 1e-4


def test_a_processor_that_cannot_be_matched_is_named(teacher_from, folder):
    change(folder / "preprocessor_config.json", resample=0)
    assert "the logits differ" in " ".join(teacher_from(folder).notes)


def test_typed_settings_overrule_the_processor(teacher_from, folder):
    spec = teacher_from(folder, size=(48, 48), mean=(0.1,)).spec
    assert (spec.size, spec.framing.resize, spec.mean, spec.processor) == ((48, 48), None, (0.1,) * 3, "")


@pytest.mark.parametrize(
    ("file", "auto"), [("config.json", "AutoConfig"), ("preprocessor_config.json", "AutoImageProcessor")]
)
def test_code_in_the_folder_is_never_run(teacher_from, folder, file, auto):
    (folder / "mine.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    change(folder / file, auto_map={auto: "mine.Thing"})
    with pytest.raises(Refusal, match="code of its own, which is never run"):
        teacher_from(folder)
    assert not (folder / "ran").exists()


def test_a_config_cannot_choose_the_attention(teacher_from, tmp_path):
    folder = hugging_face.save(tmp_path, *hugging_face.vit())
    change(folder / "config.json", attn_implementation="nonsense", _attn_implementation_internal="nonsense")
    assert teacher_from(folder).model.network.config._attn_implementation == "eager"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: change(folder / "config.json", depths=[1, 2]), "do not fit their config"),
        (lambda folder: change(folder / "config.json", model_type="bert"), "no image classifier of the type"),
        (
            lambda folder: change(folder / "preprocessor_config.json", size=4),
            "size that the model's files give",
        ),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "neither model.safetensors"),
    ],
)
def test_a_broken_folder_says_what_is_wrong(teacher_from, folder, damage, message):
    damage(folder)
    with pytest.raises(Refusal, match=message):
        teacher_from(folder)


def test_without_the_extra_the_message_has_the_install_line(teacher_from, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(Refusal, match=r'pip install "conceptloop\[transformers\]"'):
        teacher_from(folder)


def test_a_bare_backbone_gets_a_head_only_for_training(teacher_from, tmp_path):
    model, processor = hugging_face.vit()
    folder = hugging_face.save(tmp_path, model.vit, processor)
    with pytest.raises(Refusal, match=r"lacks 2 tensors.*--train"):
        teacher_from(folder)
    network = teacher_from(folder, start="pretrained").model.network
    assert torch.equal(network.vit.embeddings.cls_token, model.vit.embeddings.cls_token)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """In place of the Hub, one repository in timm's format. Notes what is asked of it."""
    network, asked = timm.create_model("test_resnet", num_classes=2).eval(), []
    timm.models._hub.save_for_hf(
        network, tmp_path, {"label_names": ["good", "defective"]}, safe_serialization=True
    )

    def snapshot(name, *, revision, allow_patterns):
        asked.append((name, any("model" in pattern for pattern in allow_patterns)))
        return str(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    return network, asked


def test_a_model_is_downloaded_only_when_asked(teacher_from, hub, tmp_path):
    network, asked = hub
    with pytest.raises(Refusal, match="give hf-hub:owner/name"):
        teacher_from("acme/parts")
    assert not asked

    teacher = teacher_from("hf-hub:acme/parts")
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    wanted = network(torch.stack(list(map(prepare, PHOTOS)))).detach().numpy()
    assert np.abs(our_logits(teacher) - wanted).max() < 1e-4

    torch.save(network.state_dict(), tmp_path / "mine.pt")
    assert teacher_from(tmp_path / "mine.pt", arch="hf-hub:acme/parts").spec == teacher.spec
    assert teacher_from(None, arch="acme/parts", start="pretrained").spec.framing == teacher.spec.framing
    assert asked == [("acme/parts", True), ("acme/parts", False), ("acme/parts", True)]
