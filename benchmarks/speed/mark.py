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

_SHORTER = (4, 2)  # epochs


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

    def report(step: str, run: int) -> None:
        student, weights = case.new_model(pretrained=False), home.folder / f"student-{run}.safetensors"
        home.command("export", "speed", "--run", run, "--weights", weights)
        student.network.load_state_dict(safetensors.torch.load_file(weights))
        ratio, worst = bench.took[step] / teaching, case.group_accuracies(student).min()
        bench.note(f"{step}, over training the teacher", f"{ratio:.2f}×, for a worst group of {worst:.3f}")

    report(CLICK, 1)
    with home.server():  # its worker takes the jobs, once it has started
        for run, epochs in enumerate(_SHORTER, 2):
            with bench.step(step := f"`retrain --epochs {epochs}`"):
                home.command("retrain", "speed", "--epochs", epochs)
            report(step, run)


def _teach(folder: Path) -> float:
    case = cases.Case("mark")
    teacher, began = case.new_model(pretrained=True), time.perf_counter()
    case.train_teacher(teacher)
    seconds = time.perf_counter() - began
    case.write(teacher, folder)
    return seconds
