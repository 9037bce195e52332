"""Image classifiers of the `transformers` library, which is an extra. Only its own classes are ever built."""

import json
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import Tensor, nn

from conceptloop.errors import Refusal
from conceptloop.images.entries import plural
from conceptloop.images.framing import Size

LIBRARY = "transformers"
REMOTE_CODE = (
    "This model needs Python code of its own, which is never run. If you trust it, build the model in a "
    "factory function: --arch file.py:build."
)

# Through these, a config could have code or kernels fetched and run.
_CODE_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")
_WRAPPERS = ("timm_wrapper", "shieldgemma2")  # they build whatever other model their config names


def library() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise Refusal(
            "This is a Hugging Face transformers model. To read it, install the extra on the worker's host: "
            'pip install "conceptloop[transformers]"'
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def is_one(network: nn.Module) -> bool:
    """Whether `build` made it. One from a user's factory keeps the keys that it has in memory."""
    return getattr(network, "built_from_config", False)


def without_code(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: without_code(item)
        for key, item in value.items()
        if key not in _CODE_KEYS and not key.startswith("_")
    }


def build(config: str, tensors: dict[str, Tensor] | None, *, new_head: int | None = None) -> nn.Module:
    """The network of a config.json with all of `tensors` in it, or untrained without them.

    With `new_head` outputs, the tensors may be those of a bare backbone, or of another task.
    """
    values = json.loads(config)
    kind = _class_of(values)
    try:
        settings = kind.config_class.from_dict(without_code(values), attn_implementation="eager")
        settings.return_dict = True
        if new_head:
            settings.num_labels, settings.problem_type = new_head, None
        if tensors is None:
            network, report = kind(settings), {}
        else:
            network, report = kind.from_pretrained(
                None,
                config=settings,
                state_dict=dict(tensors),
                dtype="float32",
                attn_implementation="eager",
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    except MemoryError:
        raise
    except Exception as error:  # each model checks its config in its own way
        raise Refusal(f"transformers cannot build {kind.__name__} from this config: {error}") from error
    wrong = {
        "lacks": report.get("missing_keys", ()),
        "has another shape for": [key for key, *_ in report.get("mismatched_keys", ())],
        "has no place for": () if new_head else report.get("unexpected_keys", ()),
    }
    for problem, keys in wrong.items():
        if keys := sorted(
            key for key in keys if not new_head or key.startswith(f"{kind.base_model_prefix}.")
        ):
            hint = "" if new_head else " If it has no trained head, have a model trained from it (--train)."
            raise Refusal(
                f"The weights do not fit their config: the model {problem} {plural(len(keys), 'tensor')}, "
                f"such as {keys[0]}.{hint}"
            )
    network.built_from_config = True
    return network.eval()


def config_of(network: Any) -> str:
    values = without_code(json.loads(network.config.to_json_string()))
    labels = {"id2label": network.config.id2label, "architectures": [type(network).__name__]}
    return json.dumps(values | labels)


def size_of(network: Any) -> Size | None:
    size = getattr(network.config, "image_size", None)
    return (size, size) if isinstance(size, int) else size and (size[-2], size[-1])


def to_safetensors(network: Any) -> bytes:
    """Under the keys of the Hub's files. Those in memory change between versions of the library."""
    library()
    with tempfile.TemporaryDirectory() as folder:
        network.save_pretrained(folder, max_shard_size="1000GB")
        return Path(folder, "model.safetensors").read_bytes()


def _class_of(config: dict[str, Any]) -> Any:
    transformers = library()
    known = transformers.models.auto.modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES
    kind = str(config.get("model_type"))
    if "auto_map" in config:
        raise Refusal(REMOTE_CODE)
    if kind not in known or kind in _WRAPPERS:
        raise Refusal(
            f"transformers {transformers.__version__} has no image classifier of the type “{kind}”."
        )
    names = [known[kind]] if isinstance(known[kind], str) else known[kind]
    return getattr(
        transformers, next((n for n in names if n in (config.get("architectures") or ())), names[0])
    )
