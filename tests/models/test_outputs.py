"""Whatever a network returns, the classifier gives its logits."""

from collections import namedtuple
from types import SimpleNamespace

import onnxruntime
import pytest
import torch
from torch import nn

from conceptloop.errors import Refusal
from conceptloop.images.framing import Framing
from conceptloop.models.networks import Built, tried
from conceptloop.models.onnx import to_onnx
from conceptloop.models.spec import ModelSpec
from conceptloop.models.usage import usage
from conceptloop.models.weights import to_safetensors
from conceptloop.reliance.importance import sensitivity
from conceptloop.runtime.classifier import Classifier
from tests.support.files import encoded, noise

PICTURES = torch.rand(4, 3, 8, 8, generator=torch.Generator().manual_seed(0))
PLAIN = {"mean": (0.0,) * 3, "std": (1.0,) * 3}
Pair = namedtuple("Pair", "aux_logits logits")


class Ending(nn.Module):
    def __init__(self, end, outputs=3, scale=1):
        super().__init__()
        torch.manual_seed(0)
        self.end, self.scale, self.dense = end, scale, nn.Linear(192, outputs)

    def forward(self, batch):
        return self.end(self.scale * self.dense(batch.flatten(1).sigmoid()))


def wrapped(end, outputs=3, scale=1, **options):
    return Classifier(Ending(end, outputs, scale), **PLAIN, **options)


@pytest.mark.parametrize(
    "end",
    [
        lambda y: (y, y.repeat(1, 5)),
        lambda y: [y.repeat(1, 5), y.argmax(1), y],
        lambda y: Pair(-y, y),
        lambda y: {"loss": y.sum(), "box": y[:, :2], "logits": y},
        lambda y: SimpleNamespace(logits=y),
        lambda y: (y.repeat(1, 5), y.softmax(1)),
    ],
)
def test_the_logits_are_found_and_the_export_knows_where(end):
    model = wrapped(end)
    assert torch.equal(model(PICTURES), wrapped(nn.Identity())(PICTURES))
    taken = eval(f"returned{model.reader.access}", {"returned": model.network(PICTURES)})
    assert torch.equal(taken, model(PICTURES).softmax(1) if model.reader.probabilities else model(PICTURES))


def test_the_number_of_outputs_tells_logits_from_a_narrower_tensor():
    assert wrapped(lambda y: (y[:, :2], y), width=3)(PICTURES).shape == (4, 3)


@pytest.mark.parametrize(
    ("end", "outputs"),
    [(nn.Softmax(1), 3), (nn.Sigmoid(), 1), (lambda y: torch.sigmoid(y).squeeze(1), 1), (nn.Sigmoid(), 4)],
)
def test_a_model_that_is_sure_of_its_probabilities_has_the_sensitivity_of_its_logits(end, outputs):
    model = wrapped(end, outputs, scale=3000)
    assert model.network(PICTURES).max() == 1 or model.network(PICTURES).min() == 0
    for got, wanted in zip(
        sensitivity(model, PICTURES),
        sensitivity(wrapped(nn.Identity(), outputs, 3000), PICTURES),
        strict=True,
    ):
        assert torch.equal(got, wanted)


def test_probabilities_made_by_hand_count_as_such():
    logits = wrapped(lambda y: y.log_softmax(1).exp())(PICTURES)
    assert torch.allclose(logits, wrapped(nn.LogSoftmax(1))(PICTURES), atol=1e-5)


def test_a_softmax_that_is_only_there_outside_training_is_read_through():
    model = wrapped(lambda y: y if model.training else y.softmax(1))
    assert torch.equal(model.train()(PICTURES), model.eval()(PICTURES))


def test_the_target_and_the_order_pick_the_logits():
    outputs = wrapped(nn.Identity())(PICTURES)
    assert torch.equal(wrapped(nn.Sigmoid(), target=2)(PICTURES)[:, 1], outputs[:, 2])
    assert torch.equal(wrapped(nn.Identity(), order=(2, 0, 1))(PICTURES), outputs[:, [2, 0, 1]])


def test_a_network_that_gives_no_figures_is_refused():
    with pytest.raises(Refusal, match="must return its logits"):
        wrapped(lambda y: y.argmax(1))(PICTURES)


def test_onnx_has_the_logits_of_all_outputs():
    spec = ModelSpec(arch="", outputs=3, framing=Framing(size=(8, 8)), target=1, **PLAIN)
    session = onnxruntime.InferenceSession(to_onnx(Ending(lambda y: (y.sigmoid(), y.repeat(1, 2))), spec, {}))
    (logits,) = session.run(None, {"images": PICTURES.numpy()})
    assert torch.allclose(torch.from_numpy(logits), wrapped(nn.Identity())(PICTURES), atol=1e-5)


@pytest.mark.parametrize("end", [nn.Identity(), lambda y: {"out": y.sigmoid()}])
def test_the_script_gives_all_outputs_and_decides_on_the_target(end, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code, fed = ("import torch", "model = network"), {"framing": Framing(size=(8, 8)), **PLAIN}
    spec = ModelSpec(arch="", outputs=3, output_names=tuple("abc"), target=2, **fed)
    model, spec = tried(Built(Ending(end), "", (8, 8), code), spec, torch.device("cpu"))
    (tmp_path / "w").write_bytes(to_safetensors(model.network))
    (tmp_path / "photo.jpg").write_bytes(encoded(noise(0, (8, 8))))
    chance = model(torch.tensor(noise(0, (8, 8))).permute(2, 0, 1)[None] / 255).softmax(1)[0, 1].item()
    for threshold, said in ((chance - 1e-3, "c"), (chance + 1e-3, "no c")):
        script = {"network": Ending(end)}
        exec(usage(spec, ["no c", "c"], form="safetensors", file="w", threshold=threshold), script)
        assert capsys.readouterr().out.strip() == said
    assert script["probabilities" if spec.probabilities else "logits"].shape == (1, 3)
