"""Finds the architecture of a weights file by its key names and shapes."""

import re
from collections import defaultdict
from collections.abc import Iterator

from conceptloop.models.catalog import LIBRARIES, names
from conceptloop.models.fitting import Fit, Shapes, fit, trained_size

_ALIKE = 0.2  # members of one family share at least this much of their key names
_COMMON = re.compile(
    r"resnet\d|densenet\d|efficientnet(_b|v2)|mobilenet(_?v\d)|convnext_|vgg|regnet|vit_|swin_"
)
# Their pretrained weights switch on an input transform that leaves no trace in the file.
_NEVER_SUGGESTED = ("googlenet", "inception_v3")


def suggest(given: Shapes) -> Fit | None:
    """The plainest architecture that the weights fit, torchvision's before timm's.

    There are some 1,500. One member of each family is tried, and then the families that came close.
    """
    size = trained_size(given)
    for library in LIBRARIES:
        close = []
        for first, *others in _families(library, given):
            result = fit(first, given, size)
            if isinstance(result, Fit):
                return result
            if result.likeness >= _ALIKE:
                close.append((result.likeness, others))
        likeliest = max((likeness for likeness, _ in close), default=0)
        others = [arch for likeness, others in close if likeness >= likeliest / 2 for arch in others]
        for arch in sorted(others, key=_plainness):
            if isinstance(result := fit(arch, given, size), Fit):
                return result
    return None


def _families(library: str, given: Shapes) -> list[list[str]]:
    """Architectures by the module that defines them."""
    families = defaultdict(list)
    members = _timm_members(given) if library == "timm" else _torchvision_members()
    for module, name in members:
        families[module].append(f"{library}:{name}")
    return sorted(
        (sorted(family, key=_plainness) for family in families.values()), key=lambda f: _plainness(f[0])
    )


def _plainness(arch: str) -> tuple[bool, int, str]:
    """Of architectures with the same shapes, such as ViT and DeiT, the common one has the plainest name."""
    name = arch.partition(":")[2]
    return not _COMMON.match(name), len(name), name


def _torchvision_members() -> Iterator[tuple[str, str]]:
    import torchvision

    for name in names("torchvision"):
        if name not in _NEVER_SUGGESTED:
            yield torchvision.models.get_model_builder(name).__module__.rpartition(".")[2], name


def _timm_members(given: Shapes) -> Iterator[tuple[str, str]]:
    """timm records each model's first and last layer, which rules most of them out without building them."""
    import timm

    tops = {key.partition(".")[0] for key in given}
    for name in names("timm"):
        config = timm.get_pretrained_cfg(name)
        if config and config.first_conv and config.classifier:
            first, last = (
                layer if isinstance(layer, str) else layer[0]
                for layer in (config.first_conv, config.classifier)
            )
            if f"{first}.weight" in given and last.partition(".")[0] in tops:
                yield timm.models.model_entrypoint(name).__module__.rpartition(".")[2], name
