"""What an exported model carries besides its weights: classes, preprocessing and how to load it."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import safetensors.numpy

from conceptloop.models.spec import ModelSpec, is_factory

Format = Literal["safetensors", "onnx"]

_RESAMPLE = {"bilinear": 2, "bicubic": 3}  # Pillow's numbers, which processors use


def metadata(
    spec: ModelSpec, classes: Sequence[str], *, form: Format, file: str, threshold: float, **more: Any
) -> dict[str, str]:
    """Text is stored as it is, and anything else as JSON. `classes` and `threshold` are the project's."""
    ours, classes = classes, spec.in_output_order(classes)
    threshold = threshold if classes == list(ours) else 1 - threshold
    values = {
        "arch": spec.name if is_factory(spec.arch) else spec.arch,
        "classes": classes,
        **asdict(spec.framing),
        "mean": spec.mean,
        "std": spec.std,
        **({"threshold": threshold} if len(classes) == 2 else {}),
        **({"outputs": spec.output_names, "target": spec.target} if spec.output_names else {}),
        **{name: text for name in ("activation", "config", "processor") if (text := getattr(spec, name))},
        **more,
        "usage": usage(spec, classes, form=form, file=file, threshold=threshold),
    }
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values.items()}


def with_metadata(weights: bytes, values: dict[str, str]) -> bytes:
    # The loaders of Hugging Face's libraries refuse a file whose metadata names no format.
    return safetensors.numpy.save(safetensors.numpy.load(weights), {"format": "pt", **values})


def transformers_configs(spec: ModelSpec, classes: Sequence[str]) -> dict[str, str]:
    """The files that `from_pretrained` needs beside the weights, by name."""
    names = spec.output_names or spec.in_output_order(classes)[-spec.outputs :]
    labels = {"id2label": dict(enumerate(names)), "label2id": {name: at for at, name in enumerate(names)}}
    framing = spec.framing
    size = {"height": spec.size[0], "width": spec.size[1]}
    sides = ("height", "width") if framing.squash else ("shortest_edge",)
    processor = {
        "image_processor_type": "BitImageProcessor",  # it only resizes, crops and normalises
        "size": dict.fromkeys(sides, framing.resize) if framing.resize else size,
        "resample": _RESAMPLE[framing.interpolation],
        "do_center_crop": bool(framing.resize),
        "crop_size": size,
        "do_convert_rgb": not framing.grey,
        "image_mean": spec.mean,
        "image_std": spec.std,
    }
    return {
        "config.json": json.dumps(json.loads(spec.config) | labels, indent=2),
        "preprocessor_config.json": json.dumps(json.loads(spec.processor or "{}") or processor, indent=2),
    }


def usage(spec: ModelSpec, classes: Sequence[str], *, form: Format, file: str, threshold: float) -> str:
    """A script that prints the class of `photo.jpg`, with nothing of this project in it."""
    imports, load = _loading(spec, form, file)
    shares = spec.probabilities and form != "onnx"
    scores = "probabilities" if shares else "logits"
    if form == "onnx":
        run = 'logits = torch.from_numpy(session.run(None, {"images": batch.numpy()})[0])'
    else:
        run = f"{scores} = model.eval()(batch){spec.access}.detach().reshape(1, -1)"
    if len(classes) > 2:
        decide = f"print(classes[{scores}.argmax().item()])"
    else:
        single = spec.outputs == 1 or spec.target is not None
        squash, place = (".sigmoid()", spec.target or 0) if single else (".softmax(1)", 1)
        decide = f"print(classes[{scores}{'' if shares else squash}[0, {place}].item() > {threshold}])"
    return "\n".join(
        [
            "import torch",
            *imports,
            "from PIL import Image, ImageOps",
            "from torchvision import transforms as T",
            *["from torchvision.transforms import v2"] * (spec.framing.convention == "transformers"),
            "",
            *load,
            f"classes = {list(classes)!r}",
            *[f"outputs = {list(spec.output_names)!r}  # {scores}[0] has one for each"]
            * bool(spec.output_names),
            f"prepare = T.Compose([{', '.join(_transforms(spec))}])",
            "",
            'photo = ImageOps.exif_transpose(Image.open("photo.jpg"))',
            *_deep_lines(spec),
            f'batch = prepare(photo.convert("{"L" if spec.framing.grey else "RGB"}"))[None]',
            run,
            decide,
        ]
    )


def _loading(spec: ModelSpec, form: Format, file: str) -> tuple[list[str], list[str]]:
    """The imports, and the lines that load the file."""
    if form == "onnx":
        return ["import onnxruntime"], [f"session = onnxruntime.InferenceSession({file!r})"]
    imports = [spec.code[0], "from safetensors.torch import load_file"]
    if spec.config:
        return ["import json", "from safetensors import safe_open", *imports], [
            f'config = json.loads(safe_open({file!r}, "pt").metadata()["config"])',
            f"config = {spec.name}.config_class.from_dict(config)",
            f"model = {spec.name}.from_pretrained(None, config=config, state_dict=load_file({file!r}))",
        ]
    for name, line in (
        ("nn.", "from torch import nn"),
        ("OrderedDict", "from collections import OrderedDict"),
    ):
        imports += [line] * any(name in built for built in spec.code[1:])
    load = [f"model.load_state_dict(load_file({file!r}))"]
    if spec.arch.startswith("torchvision:mnasnet"):  # it wants the version numbers of a real state dict
        load = [
            "state = model.state_dict()",
            f"state.update(load_file({file!r}))",
            "model.load_state_dict(state)",
        ]
    return imports, [*spec.code[1:], *load]


def _transforms(spec: ModelSpec) -> list[str]:
    framing = spec.framing
    smooth = ", T.InterpolationMode.BICUBIC" * (framing.interpolation == "bicubic")
    size = (framing.resize,) * 2 if framing.squash else framing.resize or framing.size
    steps, crop = [f"T.Resize({size}{smooth})"], f"T.CenterCrop({framing.size})"
    if framing.convention == "transformers":  # it resizes tensors, and rounds a crop's offset down
        height, width = framing.size
        steps = ["T.PILToTensor()", f"v2.Resize({size}{smooth})", "T.ToPILImage()"]
        corner = f"(p.height - {height}) // 2, (p.width - {width}) // 2"
        crop = f"lambda p: T.functional.crop(p, {corner}, {height}, {width})"
    if framing.resize:
        steps.append(crop)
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
