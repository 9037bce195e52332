"""The loop from Python, in a process of its own, on a Dataset that decodes its files."""

import resource
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import numpy as np

from benchmarks.speed.bench import Bench, duration
from benchmarks.speed.inputs import Case, Files, red_mark
from conceptloop.models.spec import IMAGENET_MEAN, IMAGENET_STD


def by_python(bench: Bench, case: Case) -> None:
    files = bench.files(case)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for step, result in pool.submit(_loop, files).result().items():
            bench.note(step, result)


def _loop(files: Files) -> dict[str, str]:
    import timm
    import torch
    from torchvision import datasets, transforms

    import conceptloop

    rows = {}

    @contextmanager
    def step(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        rows[name] = duration(time.perf_counter() - began)

    model = timm.create_model(files.case.arch, num_classes=2)
    model.load_state_dict(torch.load(files.weights))
    resize, normalise = transforms.Resize(files.case.size), transforms.Normalize(IMAGENET_MEAN, IMAGENET_STD)
    photos = datasets.ImageFolder(
        files.images, transforms.Compose([resize, transforms.ToTensor(), normalise])
    )
    with step("Reading the Dataset once, for comparison"):
        for row in range(len(photos)):
            photos[row]
    with step("`extract`"):
        review = conceptloop.extract(model, photos, mean=IMAGENET_MEAN, std=IMAGENET_STD, progress=False)
    with step("Show the review"):
        review._repr_html_()
    flags = {review.concepts[0].id: 0.0}
    with step("`repair`"):
        result = review.repair(flags)
    rows["Verdict"] = result.verdict
    with step("`check`"):
        review.check(result.model, flags)
    drawn = np.linspace(0, len(photos) - 1, 24, dtype=int).tolist()
    masks = {row: red_mark(photos.samples[row][0]) for row in drawn}
    with step("`point`"):
        review.point({row: mask for row, mask in masks.items() if mask.any()})
    rows["Peak memory"] = f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
    return rows
