"""What the weights leave open is settled by the photos or by the user, never assumed."""

import copy

import pytest
import timm
import torch
from torch import nn

from conceptloop.errors import Refusal
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD, Undecided
from conceptloop.models.weights import read_checkpoint
from tests.support.projects import TINY, fit, users_batch
from tests.support.user import tiny

FED = {"size": (32, 32), "mean": IMAGENET_MEAN, "std": IMAGENET_STD}


@pytest.fixture(scope="module")
def batch(user_files):
    return users_batch(user_files.images)


@pytest.fixture
def saved(tmp_path):
    def save(value):
        torch.save(value, tmp_path / "w.pt")
        return tmp_path / "w.pt"

    return save


def assert_same(teacher, network, batch):
    with torch.no_grad():
        assert torch.allclose(teacher.model.network(batch[0]), network(batch[0]), atol=1e-5)


def with_head(batch, *layers):
    torch.manual_seed(0)
    network = timm.create_model("test_resnet")
    network.fc = nn.Sequential(*layers)
    return fit(network, *batch, steps=40)


def test_an_activation_that_the_photos_leave_open_is_asked_for(teacher_from, saved, batch):
    network = with_head(batch, nn.Linear(96, 8), nn.GELU(), nn.Linear(8, 2))
    with pytest.raises(Undecided, match=r"--activation relu \(\d+% right\) or --activation gelu") as asked:
        teacher_from(saved(network.state_dict()), arch="test_resnet", **FED)
    assert [tie.setting for tie in asked.value.ties] == ["activation"]
    teacher = teacher_from(saved(network.state_dict()), arch="test_resnet", activation="gelu", **FED)
    assert teacher.spec.activation == "gelu"
    assert_same(teacher, network, batch)


def test_the_statistics_of_a_norm_tell_the_activation_before_it(teacher_from, saved, batch):
    layers = nn.Linear(96, 16), nn.Sigmoid(), nn.BatchNorm1d(16), nn.Linear(16, 2)
    network = with_head(batch, *layers)
    assert_same(teacher_from(saved(network.state_dict()), arch="test_resnet", **FED), network, batch)


@pytest.mark.parametrize(
    "pack",
    [
        lambda plain, ema: {"state_dict": plain, "state_dict_ema": ema},
        lambda plain, ema: {"model": plain, "ema": {"n_averaged": torch.tensor(9)} | keyed("module.", ema)},
        lambda plain, ema: {"state_dict": keyed("net.", plain) | keyed("ema_net.module.", ema)},
    ],
)
def test_of_the_weights_and_their_average_the_better_is_taken_and_a_tie_is_asked(
    teacher_from, saved, batch, user_files, pack
):
    trained, options = tiny.build().eval(), {"arch": TINY, **FED}
    trained.load_state_dict(torch.load(user_files.weights))
    good, fresh = trained.state_dict(), tiny.build().state_dict()
    fresh["5.weight"].zero_()
    for sets in ((fresh, good), (good, fresh), (good, good)):
        assert_same(teacher_from(saved(pack(*sets)), **options), trained, batch)
    near = copy.deepcopy(trained)
    near[5].weight.data *= 1.1
    with pytest.raises(Undecided, match=r"--weights-key \w+ .* or --weights-key \w*ema") as asked:
        teacher_from(saved(pack(good, near.state_dict())), **options)
    key = asked.value.ties[0].options[1].value
    assert_same(teacher_from(saved(pack(good, near.state_dict())), weights_key=key, **options), near, batch)
    with pytest.raises(Refusal, match=f"no weights “best”, only .*{key}"):
        teacher_from(saved(pack(good, near.state_dict())), weights_key="best", **options)


def keyed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def test_candidates_that_all_guess_are_a_tie_too(teacher_from, saved):
    sets = [tiny.build().state_dict() for _ in range(2)]
    for state in sets:
        state["5.weight"].zero_()
    with pytest.raises(Undecided):
        teacher_from(saved({"model": sets[0], "model_ema": sets[1]}), arch=TINY, **FED)


def test_a_checkpoint_may_name_its_architecture_and_the_user_overrules_it(teacher_from, saved, batch):
    name, twin = "tf_mobilenetv3_small_075", "mobilenetv3_small_075"
    network = timm.create_model(name, num_classes=2).eval()
    weights = saved({"arch": name, "state_dict": network.state_dict()})
    assert_same(teacher_from(weights, **FED), network, batch)
    assert teacher_from(weights, arch=twin, **FED).spec.arch == f"timm:{twin}"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mobilenetv3_small_100", "tf_mobilenetv3_small_100"])
def test_twins_are_told_apart_or_asked_about(teacher_from, saved, batch, name):
    torch.manual_seed(0)
    network = fit(timm.create_model(name, num_classes=2), *batch, steps=60)
    torch.optim.swa_utils.update_bn([batch[0]], network)  # so short a training leaves them far behind
    try:
        teacher = teacher_from(saved(network.state_dict()), **FED)
    except Undecided as asked:
        assert f"--arch timm:{name} " in str(asked)
    else:
        assert_same(teacher, network, batch)


def test_a_file_cannot_name_a_factory(saved, user_files):
    assert (
        read_checkpoint(saved({"arch": TINY, "state_dict": torch.load(user_files.weights)})).stated.arch
        is None
    )


def test_several_outputs_are_named_and_counted(teacher_from, saved, batch, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from torch import nn\nfrom tests.support.user.tiny import network\n"
        "def build(): return nn.Sequential(*network(outputs=3), nn.Sigmoid())"
    )
    weights, options = (
        saved(tiny.network(outputs=3).state_dict()),
        {"arch": f"{tmp_path}/mine.py:build", **FED},
    )
    teacher = teacher_from(weights, outputs=("a", "b", "c"), target=1, **options)
    assert (teacher.spec.output_names, teacher.spec.target, teacher.spec.probabilities) == (
        tuple("abc"),
        1,
        True,
    )
    assert teacher.model(torch.rand(2, 3, 32, 32)).shape == (2, 2)
    assert not (teacher.advice.fix and "classes" in teacher.advice.fix.changes)
    with pytest.raises(Refusal, match="has 3 outputs, but there are 2"):
        teacher_from(weights, outputs=("a", "b"), target=1, **options)


@pytest.mark.parametrize("passes", [0, 8])
def test_a_full_device_is_not_blamed_on_the_model(teacher_from, user_files, monkeypatch, passes):
    forward, calls = nn.AdaptiveMaxPool2d.forward, iter(range(passes))

    def failing(module, batch):
        if next(calls, None) is None:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(module, batch)

    monkeypatch.setattr(nn.AdaptiveMaxPool2d, "forward", failing)
    with pytest.raises(torch.OutOfMemoryError):
        teacher_from(user_files.weights, arch=TINY, **FED)
