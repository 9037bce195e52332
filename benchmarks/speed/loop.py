"""The loop through the command line and through the API. The concept shown first is flagged, unseen."""

from typing import Any

from benchmarks.speed.bench import Bench, Client, Home
from benchmarks.speed.inputs import Case, Files

PROJECT = "/api/projects/1"


def by_commands(bench: Bench, case: Case) -> None:
    home = bench.home()
    command_loop(home, bench.files(case))
    for option, name in (("--onnx", "student.onnx"), ("--masks", "masks"), ("--report", "report.html")):
        with bench.step(f"`export {option}`"):
            home.command("export", "speed", option, home.folder / name)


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
        home.command("export", "speed", "--weights", home.folder / "student.safetensors")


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
        with bench.step("Split a concept"):
            client.wait(client.ask("POST", f"{PROJECT}/concepts/{first['id']}/split")["job_id"])
        with bench.step("Point at it"):
            client.wait(client.ask("POST", f"{PROJECT}/searches", json=_strokes(first))["job_id"])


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
