"""A transformers model through the whole loop, and back out."""

import io
import shutil
import zipfile

import numpy as np
import onnxruntime
import PIL.Image
import pytest
import safetensors
import torch
import transformers

from tests.support.clients import client_of, run_jobs
from tests.support.runs import API, rate, retrain
from tests.support.user import hugging_face


def logits_of(folder, photo):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(
        PIL.Image.open(photo), return_tensors="pt"
    )
    return model(**inputs).logits[0].detach().numpy(), inputs.pixel_values.numpy(), model.config.id2label


def trained(model, processor, images):
    photos = sorted(images.glob("*/*"))
    batch = processor([PIL.Image.open(photo) for photo in photos], return_tensors="pt").pixel_values
    labels = torch.tensor([model.config.label2id[photo.parent.name] for photo in photos])
    optimizer = torch.optim.Adam(model.train().parameters(), 1e-2)
    for _ in range(40):
        rows = torch.randperm(len(photos))[:16]
        optimizer.zero_grad()
        model(batch[rows], labels=labels[rows]).loss.backward()
        optimizer.step()
    return model.eval(), processor


@pytest.mark.parametrize("kind", [hugging_face.resnet, hugging_face.vit])
def test_the_whole_loop_keeps_the_logits_of_transformers(home, cli, user_files, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    folder = hugging_face.save(tmp_path / "theirs", *trained(*kind(), user_files.images))
    created = cli("create", "parts", "--images", user_files.images, "--weights", folder)
    assert created.status == 0, created.err
    assert cli("extract", "parts").status == 0
    client = client_of()
    rate(client, 0, 0.0)
    assert retrain(client)["verdict"]
    options = "--transformers", "ours", "--weights", "m.safetensors", "--onnx", "m.onnx"
    done = cli("export", "parts", "--run", 1, *options)
    assert done.status == 0, done.err

    photo = shutil.copy(min(user_files.images.glob("*/*")), "photo.jpg")
    trial = client.post(f"{API}/trials", files={"photo": ("p.png", (tmp_path / photo).read_bytes())}).json()
    run_jobs()
    teacher, student = (
        each["logits"] for each in client.get(f"{API}/trials/{trial['id']}").json()["predictions"]
    )
    ours, pixels, labels = logits_of("ours", photo)
    assert np.abs(logits_of(folder, photo)[0] - teacher).max() < 1e-4
    assert np.abs(ours - student).max() < 1e-4 < np.abs(ours - teacher).max()
    assert labels == hugging_face.LABELS["id2label"]
    assert np.abs(onnxruntime.InferenceSession("m.onnx").run(None, {"images": pixels})[0] - ours).max() < 1e-4
    script = {}
    exec(safetensors.safe_open("m.safetensors", "pt").metadata()["usage"], script)
    assert np.abs(script["logits"].numpy() - ours).max() < 1e-4

    packed = zipfile.ZipFile(io.BytesIO(client.get(f"{API}/runs/1/transformers").content))
    for file in (tmp_path / "ours").glob("*.json"):
        assert packed.read(f"parts-run-1/{file.name}") == file.read_bytes()
    for weights in ("ours", "m.safetensors"):
        again = cli(
            "create", f"from {weights}", "--images", user_files.images, "--weights", weights, "--json"
        )
        assert again.json()["model"]["framing"] == client.get(f"{API}/model").json()["spec"]["framing"]
