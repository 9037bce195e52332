"""Each family, at its smallest, through extraction and a CoRe step."""

import numpy as np
import pytest
import timm
import torch
from torchvision import models

from conceptloop.concepts.eclad import fit_concepts
from conceptloop.concepts.extraction import scan
from conceptloop.concepts.layers import find_layers
from conceptloop.errors import Refusal
from conceptloop.models import catalog
from conceptloop.repair.penalty import core_term
from conceptloop.repair.trainability import check_trainable
from conceptloop.runtime.data import load
from tests.method.tiny import parts, same, tiny, weights, wrap

TWO = {"num_classes": 2}


def small_vgg():
    with torch.device("meta"):
        network = models.vgg11()
    network.features, network.classifier = (
        models.vgg.make_layers([8, "M", 8, "M"]),
        torch.nn.Linear(8 * 49, 2),
    )
    return network


FAMILIES = {
    "torchvision resnet": lambda: models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], **TWO),
    "torchvision densenet": lambda: models.DenseNet(8, (1, 1, 1, 1), 16, **TWO),
    "torchvision efficientnet": lambda: models.efficientnet_b0(**TWO),
    "torchvision mobilenet": lambda: models.mobilenet_v3_small(**TWO),
    "torchvision convnext": lambda: models.ConvNeXt(
        [models.convnext.CNBlockConfig(*own, 1) for own in ((12, 24), (24, 48), (48, None))], **TWO
    ),
    "torchvision vgg": small_vgg,
    "torchvision regnet": lambda: models.regnet_y_400mf(**TWO),
    "torchvision vit": lambda: models.VisionTransformer(64, 8, 4, 2, 24, 32, **TWO),
    "torchvision swin": lambda: models.SwinTransformer([4, 4], 12, [2, 2], [2, 2], [4, 4], **TWO),
    "timm resnet": lambda: timm.create_model("test_resnet", **TWO),
    "timm densenet": lambda: timm.models.DenseNet(8, (1, 1, 1, 1), **TWO),
    "timm efficientnet": lambda: timm.create_model("test_efficientnet", **TWO),
    "timm mobilenet": lambda: timm.create_model("mobilenetv3_small_050", **TWO),
    "timm convnext": lambda: timm.create_model("test_convnext", **TWO),
    "timm vgg": lambda: timm.models.VGG([8, "M", 8, "M", 16, "M"], mlp_ratio=0.01, **TWO),
    "timm regnet": lambda: timm.create_model("regnetx_002", **TWO),
    "timm vit": lambda: timm.create_model("test_vit", img_size=64, **TWO),
    "timm swin": lambda: timm.models.SwinTransformer(
        64, embed_dim=12, depths=(2, 2), num_heads=(2, 2), window_size=4, **TWO
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_family_gives_concepts_and_takes_a_core_step(family):
    torch.manual_seed(0)
    model, data = wrap(FAMILIES[family]()), parts(2, size=64)
    head = [module for module in model.modules() if isinstance(module, torch.nn.Linear)][-1]
    torch.nn.init.normal_(head.weight)  # some families start it at zero
    assert len(find_layers(model, data.size)) >= 2
    found = scan(model, data, fit_concepts(model, data, count=3))
    assert set(np.unique(found.masks)) == {1, 2, 3}

    pictures, _, masks = load(data.with_masks(found.masks), np.arange(2), model.device)
    term, _ = core_term(model.train(), pictures, masks, torch.ones(4))
    term.backward()
    first = next(parameter for parameter in model.parameters() if parameter.dim() == 4)
    assert term > 0
    assert first.grad.isfinite().all()
    assert first.grad.any()


def test_a_model_without_a_second_derivative_is_refused_early():
    model = tiny()
    check_trainable(model, (32, 32))
    model.network[1].register_forward_hook(lambda _module, _inputs, output: output.detach())
    with pytest.raises(Refusal, match="cannot be retrained"):
        check_trainable(model, (32, 32))


def test_a_model_that_breaks_only_in_training_mode_is_refused_early():
    model = tiny()
    model.network[0].register_forward_hook(
        lambda module, _inputs, output: [][0] if module.training else output
    )
    with pytest.raises(Refusal, match=r"must run in training mode.*IndexError"):
        check_trainable(model, (32, 32))


def test_the_trial_step_leaves_no_trace():
    model = tiny()
    model.network[0].requires_grad_(False)
    before, random = weights(model), torch.get_rng_state()
    check_trainable(model, (32, 32))
    assert same(before, weights(model)) and torch.equal(random, torch.get_rng_state())
    assert not any(module.training for module in model.modules())
    assert all(parameter.grad is None for parameter in model.parameters())
    assert not any(parameter.requires_grad for parameter in model.network[0].parameters())


# The smallest of each of torchvision's families, and the smallest size at which it runs.
SMALLEST = {
    **{"alexnet": 64, "convnext_tiny": 32, "densenet121": 32, "efficientnet_b0": 32, "efficientnet_v2_s": 32},
    **{"googlenet": 32, "inception_v3": 75, "maxvit_t": 224, "mnasnet0_5": 32, "mobilenet_v2": 32},
    **{"mobilenet_v3_small": 32, "regnet_y_400mf": 32, "resnet18": 32, "resnext50_32x4d": 32},
    **{"shufflenet_v2_x0_5": 32, "squeezenet1_1": 32, "swin_t": 32, "swin_v2_t": 32, "vgg11_bn": 32},
    "vit_b_32": 64,
}
TIMMS = {
    **{"test_byobnet": 32, "test_mambaout": 32, "test_nfnet": 32, "test_vit3": 32, "ghostnet_050": 32},
    **{"deit_tiny_distilled_patch16_224": 32, "edgenext_xx_small": 32, "efficientvit_b0": 32},
    **{"mobilevit_xxs": 64, "repvgg_a0": 32, "tf_efficientnet_lite0": 32, "mobilenetv4_conv_small_035": 32},
}


def test_the_sweep_has_every_family_of_torchvision():
    def families(names):
        return {models.get_model_builder(name).__module__ for name in names}

    assert families(SMALLEST) == families(catalog.names("torchvision"))


@pytest.mark.parametrize(
    "name",
    [
        name if name == "googlenet" else pytest.param(name, marks=pytest.mark.slow)
        for name in SMALLEST | TIMMS
    ],
)
def test_a_family_takes_a_real_training_step(name):
    size = ((SMALLEST | TIMMS)[name],) * 2
    library = "torchvision" if name in SMALLEST else "timm"
    check_trainable(wrap(catalog.construct(f"{library}:{name}", outputs=2, size=size)[0]), size)
