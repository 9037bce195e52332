"""Finds the architecture of a weights file by its key names and shapes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import timm
import torchvision

from conceptloop.images.framing import Size
from conceptloop.models.catalog import LIBRARIES, names
from conceptloop.models.fitting import Fit, Misfit, backbone_of, fit, trained_size
from conceptloop.models.heads import Shapes

_ALIKE = 0.2  # members of one family share at least this much of their key names
_COMMON = re.compile(
    r"resnet\d|densenet\d|efficientnet(_b|v2)|mobilenet(_?v\d)|convnext_|vgg|regnet|vit_|swin_"
)


def suggest(given: Shapes) -> Fit | None:
    """The plainest architecture that the weights fit, torchvision's before timm's.

    There are some 1,500. One member of each family is tried, and then the families that came close.
    """
    size = trained_size(given)
    attempt = cache(lambda arch: fit(arch, given, size))
    for library in LIBRARIES:
        likeness = {}
        for family in _families(library, given):
            result = attempt(family[0])
            likeness[family] = 1 if isinstance(result, Fit) else result.likeness
            if (
                likeness[family] == 1
                and (found := _first_fit(map(attempt, family)))
                and _is_common(found.arch)
            ):
                return found
        least = max(_ALIKE, max(likeness.values(), default=0) / 2)
        close = sorted(
            (arch for family in likeness if likeness[family] >= least for arch in family), key=_plainness
        )
        if found := _first_fit(map(attempt, close)):
            return found
    return None


def twins(found: Fit, given: Shapes, size: Size) -> list[str]:
    """timm's variants of an architecture that have the same shapes, as `tf_efficientnet_b0` has."""
    library, _, name = found.arch.partition(":")
    words = set(name.split("_"))
    alike = (f"timm:{other}" for other in names("timm") if words < set(other.split("_")))
    return [
        arch
        for arch in sorted(alike, key=_plainness)
        if library == "timm" and isinstance(fit(arch, given, size), Fit)
    ]


def _first_fit(results: Iterable[Fit | Misfit]) -> Fit | None:
    return next((result for result in results if isinstance(result, Fit)), None)


def _families(library: str, given: Shapes) -> list[tuple[str, ...]]:
    """Architectures by the module that defines them."""
    families = defaultdict(list)
    members = _timm_members(given) if library == "timm" else _torchvision_members()
    for module, name in members:
        families[module].append(f"{library}:{name}")
    return sorted(
        (tuple(sorted(family, key=_plainness)) for family in families.values()),
        key=lambda f: _plainness(f[0]),
    )


def _plainness(arch: str) -> tuple[bool, int, str]:
    """Of architectures with the same shapes, such as ViT and DeiT, the common one has the plainest name."""
    return not _is_common(arch), len(arch), arch


def _is_common(arch: str) -> bool:
    return bool(_COMMON.match(arch.partition(":")[2]))


def _torchvision_members() -> Iterator[tuple[str, str]]:
    for name in names("torchvision"):
        yield torchvision.models.get_model_builder(name).__module__.rpartition(".")[2], name


def _timm_members(given: Shapes) -> Iterator[tuple[str, str]]:
    """timm records each model's first and last layer, which rules most of them out without building them."""
    tops, backbone = {key.partition(".")[0] for key in given}, backbone_of(given)
    for name in names("timm"):
        config = timm.get_pretrained_cfg(name)
        if config and config.first_conv and config.classifier:
            first, last = (
                layer if isinstance(layer, str) else layer[0]
                for layer in (config.first_conv, config.classifier)
            )
            bare = f"{first}.weight" in given and last.partition(".")[0] in tops
            if bare or (backbone is not given and f"{first}.weight" in backbone):
                yield timm.models.model_entrypoint(name).__module__.rpartition(".")[2], name
