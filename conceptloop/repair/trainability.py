"""Whether a model can go through the loop at all."""

import torch

from conceptloop.concepts.layers import find_layers
from conceptloop.errors import Refusal
from conceptloop.repair.penalty import core_term
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.passes import Size, fast_passes, trainable


def check_trainable(model: Classifier, size: Size) -> None:
    """Refuses a model whose concepts cannot be extracted, or that cannot take a CoRe step."""
    find_layers(model, size)
    pictures = torch.rand(2, 3, *size, device=model.device)
    masks = torch.zeros(2, 1, *size, dtype=torch.uint8, device=model.device)
    try:
        with fast_passes(model, size, exact=True), trainable(model) as parameters:
            penalty, logits = core_term(model, pictures, masks, pictures.new_ones(1))
            torch.autograd.grad(penalty + logits.sum(), parameters, allow_unused=True)
    except RuntimeError as error:
        raise Refusal(
            "This model cannot be retrained: PyTorch must be able to differentiate it twice, "
            f"from its output to its input. PyTorch says: {error}"
        ) from error
