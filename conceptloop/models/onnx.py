"""A network as one ONNX file with a free batch size."""

import warnings

import torch
from torch import Tensor, nn

from conceptloop.errors import Refusal
from conceptloop.models.spec import ModelSpec
from conceptloop.runtime.classifier import Reader


class _Logits(nn.Module):
    def __init__(self, network: nn.Module, outputs: int) -> None:
        super().__init__()
        self.network, self.reader = network, Reader(outputs)

    def forward(self, images: Tensor) -> Tensor:
        return self.reader(self.network, images)


def to_onnx(network: nn.Module, spec: ModelSpec, metadata: dict[str, str]) -> bytes:
    """The graph takes normalised `images` and gives all outputs as `logits`, whatever the network ends in."""
    example = torch.zeros(2, len(spec.mean), *spec.size)  # a batch of 1 would be taken for a constant
    logits = _Logits(network, spec.outputs).cpu().eval()
    with torch.no_grad():
        logits(example)  # the reader must see real figures once
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                logits,
                (example,),
                input_names=["images"],
                output_names=["logits"],
                dynamic_shapes=({0: torch.export.Dim("batch")},),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise Refusal(f"torch cannot turn this network into ONNX: {cause}") from error
    assert program is not None
    program.model.metadata_props.update(metadata)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the paths of the worker's host
    return program.model_proto.SerializeToString()
