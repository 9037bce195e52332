from collections import OrderedDict

import pytest
import safetensors.torch
import timm
import torch
import torchvision
from torch import nn

from conceptloop.errors import Refusal
from conceptloop.images.framing import Framing
from conceptloop.models.catalog import skeleton
from conceptloop.models.fitting import Fit, fit, shapes_of
from conceptloop.models.networks import load_network, new_network
from conceptloop.models.spec import ModelSpec
from conceptloop.models.suggestion import suggest
from conceptloop.models.usage import usage
from conceptloop.models.weights import to_safetensors
from tests.support.files import encoded, noise
from tests.support.user import tiny


def assert_loads(network, arch, *, size=(32, 32), channels=3, **options):
    """The same logits, and weights that go back into the user's network and into that of our script."""
    batch = torch.rand(2, channels, *size)
    built = load_network(arch, network.eval().state_dict(), size=size, classes=2, **options)
    exported = safetensors.torch.load(to_safetensors(built.network))
    again = load_network(built.arch, exported, size=size, classes=2, activation=built.activation)
    assert again.code == built.code  # although the stored file has its keys in another order
    script = {"nn": nn, "OrderedDict": OrderedDict}
    exec("\n".join(built.code), script)
    for receiver in (network, script["model"]):
        receiver.load_state_dict(exported, strict=True)
    with torch.no_grad():
        assert torch.equal(built.network(batch), network(batch))
        assert torch.equal(script["model"].eval()(batch), network(batch))
    return built


def shapes(arch, size=None):
    return shapes_of(skeleton(arch, outputs=3, size=size).state_dict())


FAMILIES = [
    *(f"torchvision:{name}" for name in ("resnet34", "densenet121", "mobilenet_v2")),
    *(f"torchvision:{name}" for name in ("convnext_tiny", "vgg11_bn", "vit_b_32")),
    *(f"timm:{name}" for name in ("efficientnet_b0", "vit_base_patch16_224")),
]


@pytest.mark.parametrize("arch", FAMILIES)
def test_the_weights_alone_tell_the_architecture(arch):
    assert suggest(shapes(arch)) == Fit(arch, outputs=3, stem=None, head=None)


def test_a_name_that_both_libraries_have_means_the_one_that_the_weights_fit():
    for library, network in (("timm", timm.create_model), ("torchvision", torchvision.models.get_model)):
        built = assert_loads(network("efficientnet_b0", num_classes=2), "efficientnet_b0")
        assert built.arch == f"{library}:efficientnet_b0"


def test_timms_resnet_gives_the_same_logits_as_torchvisions():
    assert (
        assert_loads(timm.create_model("resnet18", num_classes=2), "resnet18").arch == "torchvision:resnet18"
    )


@pytest.mark.parametrize(
    "head",
    [
        nn.Sequential(nn.Dropout(), nn.Linear(96, 2)),
        nn.Sequential(nn.Linear(96, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2)),
        nn.Linear(96, 1, bias=False),
        nn.Sequential(nn.Linear(96, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 2)),
        nn.Sequential(nn.LayerNorm(96), nn.Linear(96, 8), nn.ReLU(), nn.BatchNorm1d(8), nn.Linear(8, 2)),
        nn.Sequential(
            OrderedDict(fc1=nn.Linear(96, 96), bn1=nn.BatchNorm1d(96), act=nn.ReLU(), fc2=nn.Linear(96, 2))
        ),
        nn.Sequential(
            OrderedDict(norm=nn.BatchNorm1d(96), wide=nn.Linear(96, 8), act=nn.ReLU(), out=nn.Linear(8, 2))
        ),
    ],
    ids=["dropout", "two layers", "one logit", "batch norm", "norms first", "numbered names", "names"],
)
def test_a_replaced_head_is_loaded(head):
    network = timm.create_model("test_resnet")
    network.fc = head
    network(torch.rand(4, 3, 32, 32))  # so that a norm's place matters
    assert_loads(network, "test_resnet")


def test_the_activation_may_stand_before_the_norm():
    network = timm.create_model("test_resnet")
    network.fc = nn.Sequential(nn.Linear(96, 8), nn.ReLU(), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))
    network(torch.rand(4, 3, 32, 32))
    assert_loads(network, "test_resnet", activation="relu_before_norm")


class Wrapper(nn.Module):
    def __init__(self, backbone, head):
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, batch):
        return self.head(self.backbone(batch))


def headless(name, path):
    network = torchvision.models.get_model(name)
    network.set_submodule(path, nn.Identity())
    return network


@pytest.mark.parametrize(
    ("arch", "parts"),
    [
        ("test_resnet", lambda: (timm.create_model("test_resnet", num_classes=0), nn.Linear(96, 2))),
        ("test_resnet", lambda: (timm.create_model("test_resnet"), nn.Linear(1000, 2))),
        (None, lambda: (headless("resnet18", "fc"), nn.Sequential(nn.Dropout(), nn.Linear(512, 2)))),
        ("mobilenet_v3_small", lambda: (headless("mobilenet_v3_small", "classifier"), nn.Linear(576, 2))),
    ],
    ids=["no last layer", "after the last layer", "unnamed", "no classifier"],
)
def test_a_backbone_and_a_head_in_a_wrapper_keep_their_keys(arch, parts):
    assert_loads(Wrapper(*parts()), arch)


def test_mnasnet_loads_although_a_file_has_no_version_numbers(tmp_path, monkeypatch):
    network, batch = torchvision.models.mnasnet0_5(num_classes=2).eval(), torch.rand(1, 3, 32, 32)
    built = load_network("mnasnet0_5", dict(network.state_dict()), size=(32, 32), classes=2)
    assert torch.equal(built.network(batch), network(batch))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "w").write_bytes(to_safetensors(built.network))
    (tmp_path / "photo.jpg").write_bytes(encoded(noise(0, (32, 32))))
    fed = {"framing": Framing(size=(32, 32)), "mean": (0,) * 3, "std": (1,) * 3}
    spec, script = ModelSpec(arch=built.arch, outputs=2, code=built.code, **fed), {}
    exec(usage(spec, "ab", form="safetensors", file="w", threshold=0.5), script)
    assert torch.equal(script["model"](batch), network(batch))


def test_googlenet_may_lack_its_auxiliary_heads():
    network = torchvision.models.googlenet(num_classes=2, aux_logits=False, init_weights=False)
    assert_loads(network, None)


def test_inception_may_have_only_its_last_layer_replaced():
    network = torchvision.models.inception_v3(init_weights=False, transform_input=True)
    network.fc = nn.Linear(2048, 2)
    assert_loads(network, "inception_v3.transform_input", size=(75, 75))


@pytest.mark.parametrize(
    ("name", "path", "head"),
    [
        ("resnet18", "fc", nn.Sequential(nn.Dropout(), nn.Linear(512, 5))),
        ("efficientnet_b0", "classifier", nn.Linear(1280, 5)),
        ("mobilenet_v3_small", "classifier", nn.Sequential(nn.Dropout(), nn.Linear(576, 5))),
        ("vgg11", "classifier.6", nn.Sequential(nn.Dropout(), nn.Linear(4096, 5))),
        ("convnext_tiny", "classifier.2", nn.Sequential(nn.Dropout(), nn.Linear(768, 5))),
        ("vit_b_32", "heads", nn.Sequential(nn.Dropout(), nn.Linear(768, 5))),
    ],
)
def test_a_head_may_be_replaced_where_each_family_has_it(name, path, head):
    theirs, ours = (skeleton(f"torchvision:{name}", outputs=5, size=None) for _ in range(2))
    theirs.set_submodule(path, head)
    found = fit(f"torchvision:{name}", shapes_of(theirs.state_dict()), None)
    found.apply(ours)
    assert (found.outputs, shapes_of(ours.state_dict())) == (5, shapes_of(theirs.state_dict()))


def test_one_input_channel_is_read_from_the_weights():
    network = timm.create_model("test_resnet", in_chans=1, num_classes=100)
    assert assert_loads(network, "timm/test_resnet", channels=1).channels == 1


def test_a_transformer_has_the_size_that_it_was_trained_at():
    network = timm.create_model("test_vit", img_size=64, num_classes=2)
    assert_loads(network, "test_vit", size=(64, 64))
    assert load_network("test_vit", network.state_dict(), size=None, classes=2).size == (64, 64)
    with pytest.raises(Refusal, match="are for 64 × 64 pixels, not 96 × 96"):
        load_network("test_vit", network.state_dict(), size=(96, 96), classes=2)


@pytest.mark.parametrize(
    ("named", "message"),
    [("resnet50", "do not fit resnet50: the file lacks"), ("resnet-18", "Close names: “resnet18”")],
)
def test_the_wrong_architecture_is_refused_and_the_right_one_named(named, message):
    state = skeleton("torchvision:resnet18", outputs=2, size=None).state_dict()
    with pytest.raises(Refusal, match=f"{message}.*The weights fit resnet18 .torchvision."):
        load_network(named, state, size=None, classes=2)


def test_weights_that_fit_nothing_point_to_a_factory():
    with pytest.raises(Refusal, match=r"--arch file\.py:build"):
        load_network(None, tiny.build().state_dict(), size=None, classes=2)


@pytest.mark.parametrize("name", ["hf-hub:someone/model", "timm:local-dir:/tmp", "resnet18.no_such_tag"])
def test_only_listed_names_reach_timm(name):
    with pytest.raises(Refusal, match="Neither torchvision nor timm"):
        new_network(name, size=None, classes=2, pretrained=True)


def test_a_factory_may_import_its_neighbours_and_keep_a_wrapper_of_its_own(tmp_path):
    (tmp_path / "my_layers.py").write_text("from torch.nn import Linear as Head")
    (tmp_path / "mine.py").write_text(
        "from torch import nn\nfrom my_layers import Head\n"
        "def build(num_classes): return nn.ModuleDict({'model': Head(4, num_classes)})"
    )
    state = {"module.model.weight": torch.ones(3, 4), "module.model.bias": torch.ones(3)}
    built = load_network(f"{tmp_path}/mine.py:build", state, size=None, classes=3)
    assert torch.equal(built.network.model.weight, torch.ones(3, 4))
    assert built.code == ("from mine import build", "model = build(num_classes=3)")


@pytest.mark.parametrize("marked", [True, False], ids=["with __init__.py", "without"])
@pytest.mark.parametrize("line", ["from app.net import Net", "from .net import Net", "from net import Net"])
def test_a_factory_may_lie_in_a_package_and_another_in_one_of_the_same_name(tmp_path, line, marked):
    for width in (3, 4):
        package = tmp_path / f"version{width}" / "app"
        package.mkdir(parents=True)
        if marked:
            (package / "__init__.py").touch()
        (package / "net.py").write_text(f"from torch import nn\ndef Net(): return nn.Linear({width}, 2)")
        (package / "factory.py").write_text(f"{line}\ndef build(): return Net()")
        built = new_network(f"{package}/factory.py:build", size=None, classes=2, pretrained=False)
        assert built.network.in_features == width


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def build(): 1 / 0", "ZeroDivisionError"),
        ("def build(): pass", "must return an nn.Module"),
        ("", "no attribute 'build'"),
    ],
)
def test_a_broken_factory_says_why(tmp_path, source, message):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(Refusal, match=message):
        new_network(f"{tmp_path}/mine.py:build", size=None, classes=2, pretrained=False)


def test_a_local_file_stands_in_for_pretrained_weights():
    public = timm.create_model("test_resnet")
    built = new_network("test_resnet", size=(32, 32), classes=3, pretrained=dict(public.state_dict()))
    assert torch.equal(built.network.conv1[0].weight, public.conv1[0].weight)
    assert built.network(torch.rand(1, 3, 32, 32)).shape == (1, 3)
