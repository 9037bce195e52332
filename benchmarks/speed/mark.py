"""The mark case in the browser, next to the training of its teacher. It needs the casting photos."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import safetensors.torch

from benchmarks import cases
from benchmarks.speed.bench import Bench, duration
from benchmarks.speed.browser import CLICK, browser_loop
from benchmarks.speed.inputs import Case, Files


def mark(bench: Bench) -> None:
    if bench.smoke or not (cases.DATA / "casting").is_dir():
        bench.note("Skipped", "it needs the casting photos in `BENCHMARK_DATA`, and has no smoke test")
        return
    home, case = bench.home(), cases.Case("mark")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # a GPU's memory is free again afterwards
        teaching = pool.submit(_teach, home.folder).result()
    described = Case(len(case.data), cases.SIZE, "resnet18", cases.SIZE)
    bench.note("Input", str(described))
    bench.note("Training the teacher", duration(teaching))
    browser_loop(home, Files(described, home.folder / "images", home.folder / "teacher.safetensors"))
    bench.note(f"{CLICK}, over training the teacher", f"{bench.took[CLICK] / teaching:.2f}×")

    student, weights = case.new_model(pretrained=False), home.folder / "student.safetensors"
    home.command("export", "speed", "--weights", weights)
    student.network.load_state_dict(safetensors.torch.load_file(weights))
    bench.note("The student's true worst group", f"{case.group_accuracies(student).min():.3f}")


def _teach(folder: Path) -> float:
    case = cases.Case("mark")
    teacher, began = case.new_model(pretrained=True), time.perf_counter()
    case.teach(teacher)
    seconds = time.perf_counter() - began
    case.write(teacher, folder)
    return seconds
