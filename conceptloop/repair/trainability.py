"""Whether a model can go through the loop at all."""

import torch

from conceptloop.concepts.layers import find_layers
from conceptloop.errors import Refusal
from conceptloop.repair.stepper import Stepper
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Batch
from conceptloop.runtime.device_errors import is_device_error
from conceptloop.runtime.passes import Size, fast_passes, trainable


def check_trainable(model: Classifier, size: Size) -> None:
    """Refuses a model whose concepts cannot be extracted, or that cannot take the steps of a repair.

    They are the real steps, in training mode. The model is left as it was.
    """
    find_layers(model, size)
    device = model.device
    saved = {key: value.to("cpu", copy=True) for key, value in model.state_dict().items()}
    try:
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            fast_passes(model, size),
            trainable(model) as parameters,
        ):
            masks = torch.zeros(2, 1, *size, dtype=torch.uint8, device=device)
            batch = Batch(torch.rand(2, 3, *size, device=device), torch.arange(2, device=device), masks)
            stepper = Stepper(model.train(), parameters, lambda same: same, torch.ones(1, device=device))
            for penalise in (False, True):
                stepper(batch, 0.0, penalise=penalise)
    except Exception as error:  # a user's module may raise anything
        if isinstance(error, Refusal) or is_device_error(error):
            raise
        raise Refusal(
            "This model cannot be retrained: it must run in training mode, and PyTorch must be able to "
            f"differentiate it twice, from its output to its input. {type(error).__name__}: {error}"
        ) from error
    finally:
        model.load_state_dict(saved)
