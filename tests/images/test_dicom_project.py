"""DICOM through the whole loop."""

import logging
import re
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
import torch
from fastapi.routing import iter_route_contexts
from PIL import Image
from sqlalchemy import select

from conceptloop.app import storage
from conceptloop.app.database import Base, transaction
from tests.support.clients import application, client_of, new_user, run_jobs
from tests.support.files import write_folder
from tests.support.projects import fit, images_of, import_project, users_batch
from tests.support.runs import rate, retrain
from tests.support.scans import ENCODINGS, scan
from tests.support.user import tiny

PERSONAL = re.compile(rb"zyxwell|quorra|7734901\d\d|19610304|1961-03-04", re.IGNORECASE)


def hospital_export(photos):
    """Two scans a patient, in folders named after them, with a table that names them too."""
    contents, rows = {}, ["file,label,patient,name,born"]
    for number, path in enumerate(sorted(photos.rglob("*.*"))):
        patient = f"7734901{number // 2:02}"
        name = f"Zyxwell_Quorra_{patient}/IM{number}"
        maker = ("Acme", "Bolt")[number % 2]
        contents[name] = scan(np.asarray(Image.open(path)), PatientID=patient, Manufacturer=maker)
        rows.append(f"{name},{path.parent.name},{patient},Quorra Zyxwell,1961-03-04")
    clip = scan(np.zeros((8, 8), np.uint8), NumberOfFrames=2, Rows=4)
    contents |= {"Zyxwell/clip.dcm": clip, "Zyxwell/cut.dcm": clip[:-40], "Quorra Zyxwell.pdf": b"%PDF"}
    rows += [f"Zyxwell/{name}.dcm,{path.parent.name},,," for name in ("clip", "cut", "absent")]
    return contents | {"labels.csv": "\n".join(rows)}


def everything_served(client, concept):
    """Every GET route, on the first record of each kind."""
    for route in iter_route_contexts(application().routes):
        if "GET" in (getattr(route, "methods", None) or ()):
            path = re.sub(r"\{\w+\}", "1", route.path.replace("{concept_id}", str(concept)))
            response = client.get(path)
            if response.is_success:
                yield path, str(response.headers).encode() + response.content


def test_the_patient_reaches_no_page_log_export_or_stored_file(home, user_files, tmp_path, cli, caplog):
    caplog.set_level(logging.DEBUG, "conceptloop")
    export = write_folder(tmp_path / "export", hospital_export(user_files.images))
    options = replace(user_files, images=export).options
    commands = [cli("create", "scans", *options, "--dry-run"), cli("create", "scans", *options)]
    assert "clip of 2 frames" in commands[1].out + commands[1].err
    images = images_of()
    assert len(images) == 80 and len({(image.group, image.split) for image in images}) == 40
    assert {image.columns["maker"] for image in images} == {"Acme", "Bolt"}

    commands.append(cli("extract", "scans"))
    client, out = client_of(), tmp_path / "out"
    concept = rate(client, 0, 0.0)
    retrain(client, epochs=1)
    photo = ("Zyxwell.dcm", scan(np.zeros((8, 8), np.uint8)))
    client.post("/projects/1/try", files={"photo": photo}).raise_for_status()
    run_jobs()
    out.mkdir()
    kinds = {"report": ".html", "ratings": ".csv", "results": ".csv", "predictions": ".csv", "masks": ""}
    commands.append(cli("export", "scans", *(f"--{kind}={out / kind}{end}" for kind, end in kinds.items())))
    assert [command.status for command in commands] == [0] * len(commands)

    seen = dict(everything_served(client, concept))
    assert len(seen) > 40 and b"hidden-" in seen["/projects/1/images/1"]
    seen["terminal and log"] = (str(commands) + caplog.text).encode()
    seen |= {str(path): bytes(path) + path.read_bytes() for path in out.rglob("*") if path.is_file()}
    seen |= {key: storage.get(key) for key in storage.keys("projects")}
    with transaction() as db:
        seen |= {
            name: str(db.execute(select(table)).all()).encode()
            for name, table in Base.metadata.tables.items()
        }
    assert [where for where, content in seen.items() if PERSONAL.search(content)] == []

    reviewer = client_of(new_user("Radiologist", project_id=1))
    served = dict(everything_served(reviewer, concept))
    assert "/projects/1/images/1/original" in served
    assert not any(b"DICM" in content for content in served.values())


@pytest.mark.filterwarnings("ignore:::pydicom")
def test_x_rays_in_every_encoding_get_the_decisions_of_their_jpegs(
    home, shared_data, user_files, tmp_path, cli
):
    photos, contents = shared_data / "xray", {}
    paths = sorted(photos.glob("*/*"))
    for path, encode in zip(paths, cycle(ENCODINGS.values())):
        picture = np.asarray(Image.open(path).convert("RGB"))
        data = scan(picture) if np.ptp(picture, axis=2).any() else encode(picture[..., 0])
        contents[f"{path.parent.name}/{path.stem}"] = data
    torch.manual_seed(0)
    torch.save(fit(tiny.build(), *users_batch(photos)).state_dict(), tmp_path / "weights.pt")

    decisions = []
    for name, folder in (("jpeg", photos), ("dicom", write_folder(tmp_path / "dicom", contents))):
        project = import_project(replace(user_files, images=folder, weights=tmp_path / "weights.pt"), name)
        decisions.append({re.sub(r"\.jpe?g$", "", row.path): row.predicted for row in images_of(project.id)})
    assert decisions[0] == decisions[1]
    assert len(decisions[0]) == len(paths) and set(decisions[0].values()) == {0, 1}
