"""A user's network behind the one interface that the method needs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601, as in Pillow's and torchvision's greyscale


class Classifier(nn.Module):
    """Maps RGB pictures `[B, 3, H, W]` in 0..1 to one logit per class.

    `network` keeps the user's own keys, so its `state_dict()` is what they take home. One value in
    `mean` and `std` stands for a network with one input channel. A single logit `y` becomes `(0, y)`.
    Of a network with several yes/no outputs, `target` is the one that counts as that single logit.
    """

    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(
        self, network: nn.Module, *, mean: Sequence[float], std: Sequence[float], target: int | None = None
    ) -> None:
        super().__init__()
        self.network, self.target = network, target
        for name, values in (("mean", mean), ("std", std), ("luma", _LUMA)):
            self.register_buffer(name, torch.tensor(values).float().view(1, -1, 1, 1), persistent=False)
        # `passes.fast_passes` changes these for a while, where the network takes it.
        self.layout = torch.contiguous_format
        self.reduced = False  # bfloat16
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def forward(self, pictures: Tensor) -> Tensor:
        return self.logits_of(self.outputs(pictures))

    def outputs(self, pictures: Tensor) -> Tensor:
        """All that the network gives, `[B, outputs]`."""
        if self.mean.shape[1] == 1:
            pictures = (pictures * self.luma).sum(1, keepdim=True)
        inputs = ((pictures - self.mean) / self.std).contiguous(memory_format=self.layout)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.reduced, cache_enabled=False):
            return self.network(inputs).reshape(len(pictures), -1).float()

    def logits_of(self, outputs: Tensor) -> Tensor:
        logits = outputs if self.target is None else outputs[:, self.target, None]
        return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits
