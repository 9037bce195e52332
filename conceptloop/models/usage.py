"""What an exported model carries besides its weights: classes, preprocessing and how to load it."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import safetensors.numpy

from conceptloop.models.spec import ModelSpec

Format = Literal["safetensors", "onnx"]


def metadata(
    spec: ModelSpec, classes: Sequence[str], *, form: Format, file: str, threshold: float, **more: Any
) -> dict[str, str]:
    """Text is stored as it is, and anything else as JSON."""
    framing = spec.framing
    values = {
        "arch": spec.arch if spec.arch.startswith(("torchvision:", "timm:")) else spec.name,
        "classes": list(classes),
        "size": framing.size,
        "resize": framing.resize,
        "interpolation": framing.interpolation,
        "window": framing.window,
        "mean": spec.mean,
        "std": spec.std,
        **({"threshold": threshold} if len(classes) == 2 else {}),
        **more,
        "usage": usage(spec, classes, form=form, file=file, threshold=threshold),
    }
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}


def with_metadata(weights: bytes, values: dict[str, str]) -> bytes:
    # The loaders of Hugging Face's libraries refuse a file whose metadata names no format.
    return safetensors.numpy.save(safetensors.numpy.load(weights), {"format": "pt", **values})


def usage(spec: ModelSpec, classes: Sequence[str], *, form: Format, file: str, threshold: float) -> str:
    """A script that prints the class of `photo.jpg`, with nothing of this project in it."""
    if form == "onnx":
        imports = ["import onnxruntime"]
        load = [f"session = onnxruntime.InferenceSession({file!r})"]
        run = 'logits = torch.from_numpy(session.run(None, {"images": batch.numpy()})[0])'
    else:
        imports = [spec.code[0], "from safetensors.torch import load_file"]
        imports += ["from torch import nn"] * any("nn." in line for line in spec.code[1:])
        load = [*spec.code[1:], f"model.load_state_dict(load_file({file!r}))"]
        run = "logits = model.eval()(batch).detach()"
    if len(classes) > 2:
        decide = "print(classes[logits.argmax().item()])"
    else:
        second = "logits.sigmoid().item()" if spec.outputs == 1 else "logits.softmax(1)[0, 1].item()"
        decide = f"print(classes[{second} > {threshold}])"
    return "\n".join(
        [
            "import torch",
            *imports,
            "from PIL import Image, ImageOps",
            "from torchvision import transforms as T",
            "",
            *load,
            f"classes = {list(classes)!r}",
            f"prepare = T.Compose([{', '.join(_transforms(spec))}])",
            "",
            'photo = ImageOps.exif_transpose(Image.open("photo.jpg"))',
            *_deep_lines(spec),
            f'batch = prepare(photo.convert("{"L" if spec.framing.grey else "RGB"}"))[None]',
            run,
            decide,
        ]
    )


def _transforms(spec: ModelSpec) -> list[str]:
    framing = spec.framing
    smooth = ", T.InterpolationMode.BICUBIC" * (framing.interpolation == "bicubic")
    steps = [f"T.Resize({framing.resize or framing.size}{smooth})"]
    if framing.resize:
        steps.append(f"T.CenterCrop({framing.size})")
    if framing.grey and len(spec.mean) == 3:
        steps.append("T.Grayscale(3)")
    return [*steps, "T.ToTensor()", f"T.Normalize({list(spec.mean)}, {list(spec.std)})"]


def _deep_lines(spec: ModelSpec) -> list[str]:
    if spec.framing.window is None:
        return []
    low, high = spec.framing.window
    return [
        'if photo.mode[0] in "IF":  # more than 8 bits',
        f'    levels = (T.PILToTensor()(photo.convert("F")) - {low}) * (255 / {high - low})',
        "    photo = T.ToPILImage()(levels.round().clamp(0, 255).byte())",
    ]
