"""The loop through the command line and through the API. The concept shown first is flagged, unseen."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.speed.bench import Bench, Client, Home
from benchmarks.speed.inputs import LARGE, Case, Files

PROJECT = "/api/projects/1"


def by_commands(bench: Bench, case: Case) -> None:
    home, files = bench.home(), bench.files(case)
    with bench.step("`create --dry-run`"):
        home.command("create", "speed", "--images", files.images, "--dry-run")
    command_loop(home, files)
    with bench.step("`check --weights`"):
        home.command("check", "speed", "--weights", home.folder / "student.safetensors")
    masks = files.masks(home.folder)
    with bench.step("`point --masks`"):
        home.command("point", "speed", "--masks", masks)
    for option, name in (("--onnx", "student.onnx"), ("--masks", "masks"), ("--report", "report.html")):
        with bench.step(f"`export {option}`"):
            home.command(
                "export", "speed", *(() if option == "--masks" else ("--run", 1)), option, home.folder / name
            )


def command_loop(home: Home, files: Files, *retraining: object) -> None:
    """Each command starts a worker of its own, and that is part of its time."""
    bench = home.bench
    with bench.step("`create`"):
        home.command("create", "speed", *(f"--{name}={value}" for name, value in files.options.items()))
    with bench.step("`extract`"):
        concepts = home.command("extract", "speed", "--json")["concepts"]
    with bench.step("`rate`"):
        home.command("rate", "speed", f"{concepts[0]['id']}=0")
    with bench.step(f"`{' '.join(map(str, ('retrain', *retraining)))}`"):
        verdict = home.command("retrain", "speed", *retraining, "--json")["verdict"]
    bench.note("Verdict", verdict)
    with bench.step("`export --weights`"):
        home.command("export", "speed", "--run", 1, "--weights", home.folder / "student.safetensors")


def by_api(bench: Bench, case: Case) -> None:
    files = bench.files(case)
    archive = files.zipped()
    with bench.home().server() as client:
        with bench.step("Upload"), archive.open("rb") as images, files.weights.open("rb") as weights:
            upload = client.ask("POST", "/api/uploads", files={"images": images, "weights": weights})["id"]
        with bench.step("Import"):
            client.wait(create(client, files, {"upload": upload}, {"upload": upload}))
        with bench.step("Until the review opens"):
            first = client.wait_for_concepts()[0]
        with bench.step("The rest, while the expert reviews"):
            client.wait_until_idle()
        with bench.step("Save a rating"):
            client.ask("POST", f"{PROJECT}/concepts/{first['id']}/ratings", json={"answer": 0.0})
        with bench.step("Retrain, to the verdict"):
            client.wait(client.ask("POST", f"{PROJECT}/runs")["job_id"])
        with bench.step("Results"):
            results = client.ask("GET", f"{PROJECT}/runs/1/results")
        bench.note("Verdict", results["verdict"])
        for name in ("weights", "report"):
            with bench.step(f"Download the {name}"):
                client.get(f"{PROJECT}/runs/1/{name}").raise_for_status()
        student = bench.scratch / "student.safetensors"
        student.write_bytes(client.get(f"{PROJECT}/runs/1/weights").content)
        with bench.step("Upload and check other weights"):
            weights_file = client.upload("weights", student)
            client.wait(client.ask("POST", f"{PROJECT}/checks", json={"weights": weights_file})["job_id"])
        masks = Path(shutil.make_archive(str(bench.scratch / "masks"), "zip", files.masks(bench.scratch)))
        with bench.step("Upload masks, to their concept"):
            brought = {"files": client.upload("images", masks)}
            client.wait(client.ask("POST", f"{PROJECT}/brought", json=brought)["job_id"])
        client.wait_until_idle()
        with bench.step("Split a concept"):
            client.wait(client.ask("POST", f"{PROJECT}/concepts/{first['id']}/split")["job_id"])
        with bench.step("Point at it"):
            client.wait(client.ask("POST", f"{PROJECT}/searches", json=_strokes(first))["job_id"])
        with bench.step("The plan of an import"):
            planned = {"name": "plan", "images": {"path": str(files.images)}, "dry_run": True}
            planned |= {"weights": {"path": str(files.weights)}}
            client.wait(client.ask("POST", "/api/projects", json=planned)["job_id"])


def conditions(bench: Bench) -> None:
    """As `api-large`, but one class is darker. That is flagged, and counter-examples are sought."""
    files, pool = bench.files(replace(LARGE, lit=True)), bench.files(LARGE)
    with bench.home().server() as client:
        client.wait(create_from_paths(client, files))
        with bench.step("Until the review opens"):
            concepts = client.wait_for_concepts()
        with bench.step("The rest, while the expert reviews"):
            client.wait_until_idle()
        light = next(f"{PROJECT}/concepts/{each['id']}" for each in concepts if each["column"])
        client.ask("POST", f"{light}/ratings", json={"answer": 0.0})
        with bench.step("Which photos are missing"):
            client.ask("GET", f"{PROJECT}/missing-photos")
        with bench.step("Rank a pool of as many photos"):
            client.wait(
                client.ask("POST", f"{light}/pools", json={"images": {"path": str(pool.images)}})["job_id"]
            )
        with bench.step("The next photos to label"):
            client.ask("GET", f"{PROJECT}/pools/1")
        with bench.step("Retrain, to the verdict"):
            client.wait(client.ask("POST", f"{PROJECT}/runs")["job_id"])


def create(
    client: Client, files: Files, images: dict[str, str], weights: dict[str, str], name: str = "speed"
) -> int:
    """Returns the import's job."""
    project = {"name": name, "images": images, "weights": weights, "settings": files.settings}
    return client.ask("POST", "/api/projects", json=project)["job_id"]


def create_from_paths(client: Client, files: Files, name: str = "speed") -> int:
    return create(client, files, {"path": str(files.images)}, {"path": str(files.weights)}, name)


def _strokes(concept: dict[str, Any]) -> dict[str, Any]:
    """A dab in the middle of three of its examples."""
    strokes = []
    for example in concept["examples"][:3]:
        left, top, right, bottom = example["box"]
        middle = [(left + right) / 2, (top + bottom) / 2]
        strokes.append({"image_id": example["image_id"], "points": [middle], "radius": 0.03})
    return {"strokes": strokes}
