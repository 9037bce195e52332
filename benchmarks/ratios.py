"""The library's speed next to the work that it cannot avoid: `python -m benchmarks.ratios [PART ...]`.

It needs only `conceptloop/` and drawn pictures, and runs on the GPU if there is one.
"""

import argparse
import copy
import resource
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import fmean
from typing import Any
from unittest.mock import patch

import numpy as np
import timm
import torch

from benchmarks import dense
from benchmarks.results import print_table
from benchmarks.table1 import DENSENET_LAYERS
from conceptloop import loop
from conceptloop.check.splits import Splits
from conceptloop.concepts.eclad import FITTED, fit_concepts
from conceptloop.concepts.effect import illustrate
from conceptloop.concepts.extraction import extract, scan
from conceptloop.concepts.segmenter import Segmenter
from conceptloop.ratings.guidance import Guidance
from conceptloop.reliance.importance import sensitivity
from conceptloop.repair import training
from conceptloop.repair.options import Epoch, Options
from conceptloop.repair.retraining import repair
from conceptloop.runtime.classifier import Classifier
from conceptloop.runtime.data import Dataset, batches
from conceptloop.runtime.devices import pick_device
from conceptloop.runtime.passes import fast_passes
from conceptloop.synthetic import draw_parts

Rows = Iterator[tuple[str, str]]

_GPU = pick_device().type == "cuda"
_LAYERS = {"densenet121": DENSENET_LAYERS, "resnet18": ["layer1", "layer2", "layer3", "layer4"]}
_MARK = Guidance({1: 0.0})
_options = argparse.Namespace(share=1.0)


def masks() -> Rows:
    """The first row includes the fitting, whose pass gives the gradients."""
    for arch in _LAYERS:
        model, data = _model(arch), _parts(1300 if _GPU else 500, 224)
        ratio = _ratio(partial(_fit_and_scan, model, data), partial(_bare, model, data))
        yield f"{arch}: masks and importance / bare passes", ratio
        rest = data.sample(len(data) // 4)
        segmenter = fit_concepts(model, rest.sample(32)).segmenter
        ratio = _ratio(partial(_masks, segmenter, model, rest), partial(_forward, model, rest))
        yield f"{arch}: masks of further images / one forward pass", ratio


def plain() -> Rows:
    for arch, layers in _LAYERS.items():
        model, data = _model(arch), _parts(32, 224)
        ours = min(
            _seconds(partial(_fit_and_scan, model, data, layers=layers, authors=True)) for _ in range(2)
        )
        began = time.perf_counter()
        scaler, centroids, expected, _ = dense.dense_eclad(model, data, layers, 10)
        slow = time.perf_counter() - began
        segmenter = dense.as_segmenter(model, data, layers, scaler, centroids)
        same = _masks(segmenter, model, data) == expected
        yield f"{arch}: dense ECLAD / ours", f"{slow / ours:.0f}x, {same.mean():.3%} of pixels the same"


def effects() -> Rows:
    model, data = _teacher("resnet18", _parts(1000, 160))
    marks: dict[float, float] = {}
    began = time.perf_counter()
    found = extract(model, data, progress=lambda done: marks.update({round(done, 6): _now()}))
    illustrate(model, data.with_masks(found.masks), found.findings)
    core, whole = marks[0.8] - began, _now() - began  # the masks and importance end at 0.8
    yield "resnet18: effects and examples / the rest of extraction", f"{(whole - core) / core:.2f}x"
    bare = _seconds(partial(_bare, model, data))
    yield "resnet18: all of extraction / the bare passes of masks and importance", f"{whole / bare:.2f}x"


def steps() -> Rows:
    model, data = _model("resnet18"), _parts(2048 if _GPU else 512, 160)

    def per_step(guidance: Guidance, **chosen: Any) -> float:
        """Over the second half of an epoch: warmed up, and with whole cycles of the CoRe term."""
        times: list[float] = []
        options, count = Options(epochs=1, **chosen), training.steps_per_epoch(data)
        repair(
            model,
            copy.deepcopy(model),
            data,
            data.sample(2),
            guidance,
            options,
            progress=lambda _: times.append(time.perf_counter()),
        )
        return (times[-1] - times[count // 2 - 1]) / (count // 2)

    kinds = [
        partial(per_step, Guidance({})),
        partial(per_step, _MARK),
        partial(per_step, _MARK, method="core"),
    ]
    plain_step, default, core = np.min([[kind() for kind in kinds] for _ in range(2)], 0)
    yield "resnet18: a step of the default repair / a plain step", f"{default / plain_step:.2f}x"
    yield "resnet18: a step of CoRe alone / a plain step", f"{core / plain_step:.2f}x"


def head() -> Rows:
    model, data = _teacher("resnet18", _parts(720, 160))
    train, val = (data.take(rows) for rows in np.split(np.arange(len(data)), [len(data) * 7 // 9]))
    whole, only = (
        _seconds(partial(repair, model, copy.deepcopy(model), train, val, _MARK, options))
        for options in (Options(), Options(setting="head"))
    )
    yield "resnet18: repair of all / of the head", f"{whole / only:.1f}x"


def passes() -> Rows:
    """On a CPU, where the time inside a pass can be read off. `paper` tells how busy a GPU is."""
    if _GPU:
        return
    model, data = _model("densenet121"), _parts(10_000, 224)
    inside: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments, **options)
            inside.append(time.perf_counter() - began)
            return result

        return call

    models, splits = (model, copy.deepcopy(model)), _split(data)
    backward, grad = timed(torch.autograd.backward), timed(torch.autograd.grad)
    works: dict[str, Callable[[], object]] = {
        "one epoch and its check": partial(loop.retrain, *models, splits, _MARK, Options(epochs=1)),
        "a check alone": partial(loop.assess, *models, splits, _MARK),
    }
    for name, work in works.items():
        inside.clear()
        with (
            patch.object(Classifier, "outputs", timed(Classifier.outputs)),
            patch.multiple(torch.autograd, backward=backward, grad=grad),
        ):
            whole = _seconds(work)
        yield (
            f"densenet121, {len(data):,} pictures: {name} / the passes",
            f"{whole / sum(inside):.2f}x of {whole:.0f} s",
        )


def paper() -> Rows:
    """The paper's case, from click to verdict. A CPU takes fewer pictures and one epoch, for its memory."""
    model, data = _teacher("densenet121", _parts(1300 if _GPU else 100, 224))
    yield f"densenet121, {len(data)} pictures: extraction", f"{_seconds(partial(extract, model, data)):.1f} s"
    splits = _split(data)
    student, busy, done = copy.deepcopy(model), [], threading.Event()

    epochs: list[Epoch] = []

    def watch() -> None:
        while _GPU and not done.wait(0.1):
            busy.append((torch.cuda.utilization(), bool(epochs)))

    threading.Thread(target=watch).start()
    options = Options(epochs=None if _GPU else 1)
    repairing = partial(repair, model, student, splits.train, splits.val, _MARK, options)
    seconds = _seconds(partial(repairing, on_epoch=lambda epoch, _: epochs.append(epoch)))
    done.set()
    yield f"densenet121: repair, to epoch {len(epochs)}", f"{seconds:.1f} s"
    if busy:
        yield "GPU busy in the repair", f"{fmean(share for share, _ in busy):.0f}%"
        yield "GPU busy after its first epoch", f"{fmean(share for share, later in busy if later):.0f}%"
    yield (
        "densenet121: check and IAS",
        f"{_seconds(partial(loop.assess, model, student, splits, _MARK)):.1f} s",
    )
    yield (
        "peak memory of this process",
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB",
    )


def _split(data: Dataset) -> Splits:
    train, val, test = np.split(np.arange(len(data)), [len(data) * 7 // 10, len(data) * 8 // 10])
    return Splits(data.take(train), data.take(val), data.take(test))


def _model(arch: str) -> Classifier:
    torch.manual_seed(0)
    return Classifier(timm.create_model(arch, num_classes=2), mean=[0.5] * 3, std=[0.25] * 3).to(
        pick_device()
    )


def _teacher(arch: str, data: Dataset) -> tuple[Classifier, Dataset]:
    model = _model(arch)
    training.train(model, data.sample(1300 if _GPU else 160), data.sample(16), epochs=2)
    return model, data


@cache
def _parts(count: int, size: int) -> Dataset:
    parts = draw_parts(max(32, round(count * _options.share)), size=size, seed=7, marked=(1, 0))
    return Dataset(parts.pictures, parts.labels, parts.marks.astype(np.uint8))


def _bare(model: Classifier, data: Dataset) -> None:
    """Both ways over the fit's sample, and forward over all, each in the precision that extraction uses."""
    with fast_passes(model, data.size):
        for _, batch in batches(data.sample(FITTED), model.device):
            sensitivity(model, batch.pictures)
    _forward(model, data)


def _forward(model: Classifier, data: Dataset) -> None:
    with fast_passes(model, data.size, exact=True), torch.no_grad():
        for _, batch in batches(data, model.device):
            model(batch.pictures)


def _fit_and_scan(model: Classifier, data: Dataset, **options: Any) -> None:
    scan(model, data, fit_concepts(model, data, **options))


def _masks(segmenter: Segmenter, model: Classifier, data: Dataset) -> np.ndarray:
    return np.concatenate(list(segmenter.masks(model, data)))


def _ratio(work: Callable[[], object], floor: Callable[[], object]) -> str:
    """Each takes its better of two turns."""
    ours, bare = np.min([(_seconds(work), _seconds(floor)) for _ in range(2)], 0)
    return f"{ours / bare:.2f}x"


def _now() -> float:
    if _GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def _seconds(work: Callable[[], object]) -> float:
    began = _now()
    work()
    return _now() - began


def main() -> None:
    parts = {part.__name__: part for part in (paper, masks, plain, effects, steps, head, passes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument(
        "--share", type=float, default=1.0, help="of the pictures; fewer weigh fixed costs more"
    )
    parser.parse_args(namespace=_options)
    print(torch.cuda.get_device_name() if _GPU else f"CPU, {torch.get_num_threads()} threads")
    for name in _options.parts or parts:
        print_table([name, "Measured"], list(parts[name]()))


if __name__ == "__main__":
    main()
