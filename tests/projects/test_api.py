import io
import tracemalloc
from datetime import timedelta

import numpy as np
import PIL.Image
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from conceptloop.app import storage
from conceptloop.app.database import now, transaction
from conceptloop.app.projects import uploads
from conceptloop.app.projects.records import Upload
from conceptloop.app.projects.requests import Choices
from conceptloop.app.projects.typed import as_text, parse_choices
from conceptloop.app.settings import settings
from conceptloop.synthetic import write_parts
from tests.support.clients import client_of, new_user, run_jobs
from tests.support.files import encoded, noise, photos, read_folder, zipped
from tests.support.homes import using
from tests.support.projects import TINY, images_of, reload, stored_keys
from tests.support.user import tiny

SETTINGS = {"arch": TINY, "size": [32, 32]}


def upload(client, images=(), weights=None):
    files = [("images", item) for item in dict(images).items()]
    return client.post("/api/uploads", files=files + [("weights", ("w.pt", weights))] * bool(weights))


def create(client, images, weights, /, **changes):
    files = {"upload": upload(client, images, weights).json()["id"]}
    return client.post(
        "/api/projects",
        json={"name": "new", "images": files, "weights": files, "settings": SETTINGS} | changes,
    )


def test_1300_files_dropped_at_once_become_a_project_with_concepts_on_the_way(
    client, user_files, monkeypatch
):
    monkeypatch.setattr("conceptloop.models.diagnosis._SEARCH_SECONDS", 0)
    monkeypatch.setattr(
        "conceptloop.worker.jobs.import_project.start_extraction",
        lambda db, project: started.append(project.id),
    )
    started = []
    contents = {
        f'Teile/{"ab"[number % 2]}/größe "{number}".png': encoded(noise(number, (8, 8)))
        for number in range(1300)
    }
    answer = create(client, contents, user_files.weights.read_bytes(), settings=SETTINGS | {"size": [8, 8]})
    assert answer.status_code == 202
    assert [job.kind for job in run_jobs()] == ["import_project", "score_images"]
    assert [image.path for image in images_of()] == sorted(contents)
    assert None not in {image.predicted for image in images_of()}
    assert started == [1]
    assert not list(storage.keys("uploads"))


def test_an_upload_is_streamed_in_constant_memory(client):
    def part(name):
        yield f'--b\r\nContent-Disposition: form-data; name="images"; filename="{name}"\r\n\r\n'.encode()
        yield from [bytes(2**16)] * 256
        yield b"\r\n"

    tracemalloc.start()
    with uploads.receiving("multipart/form-data; boundary=b") as receiver:
        for chunk in (*part("all.zip"), *part("a/large.tif"), b"--b--\r\n"):
            receiver.write(chunk)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        stored = receiver.store(1)
    assert peak < 2**21
    assert len(storage.get(stored.zip_keys["all.zip"])) == 2**24


def test_a_fix_is_offered_before_any_review_and_takes_one_click(client, user_files):
    parts = {
        path.replace("defective/", "pitted/"): data for path, data in read_folder(user_files.images).items()
    }
    create(client, {"parts.zip": zipped(parts)}, user_files.weights.read_bytes())
    assert [job.kind for job in run_jobs()] == ["import_project"]
    (report,) = (each["report"] for each in client.get("/api/projects/1/imports").json())
    assert report["score"]["accuracy"] < 0.1 and report["advice"]["fix"]["accuracy"] > 0.9
    assert "Use these settings" in client.get("/projects/1").text
    assert client.post("/api/projects/1/fix").status_code == 202
    assert client.post("/api/projects/1/fix").status_code == 409
    assert [job.kind for job in run_jobs()][:2] == ["import_project", "extract"]
    assert client.get("/api/projects/1").json()["classes"] == ["pitted", "good"]


def test_a_failed_import_is_corrected_without_uploading_the_images_again(client, user_files):
    whole = io.BytesIO()
    torch.save(tiny.build(), whole)
    create(client, {"parts.zip": zipped(read_folder(user_files.images))}, whole.getvalue())
    (failed,) = run_jobs(allow_failure=True)
    assert "torch.save(model.state_dict()" in failed.error
    assert not client.get("/api/projects/1").json()["ready"] and not list(storage.keys("projects"))
    for page in ("", "/settings", "/delete", "/photos", "/try", "/export"):
        assert client.get(f"/projects/1{page}").status_code == 200
    weights = {"upload": upload(client, weights=user_files.weights.read_bytes()).json()["id"]}
    assert client.post("/api/projects/1/corrections", json={"weights": weights}).status_code == 202
    run_jobs()
    assert reload(1).image_count == 80 and not list(storage.keys("uploads"))


@pytest.mark.parametrize(
    "change",
    [{"images": {"path": "/data"}}, {"weights": {"path": "/data/w.pt"}}, {"settings": {"arch": TINY}}],
    ids=["images", "weights", "factory"],
)
def test_only_an_administrator_names_anything_on_the_workers_host(client, change):
    engineer = client_of(new_user("Engineer", "engineer"))
    assert create(engineer, photos("a/1.png"), b"w", **{"settings": {}} | change).status_code == 403
    assert create(client, photos("a/1.png"), b"w", **change).status_code == 202


def test_a_weights_file_cannot_name_a_factory(client, user_files, tmp_path):
    (tmp_path / "code.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    weights = io.BytesIO()
    torch.save(
        {"model": torch.load(user_files.weights), "usage": "", "arch": f"{tmp_path}/code.py:build"}, weights
    )
    create(client, photos("a/1.png", "b/1.png"), weights.getvalue(), settings={})
    assert "fit no torchvision or timm" in run_jobs(allow_failure=True)[0].error
    assert not (tmp_path / "ran").exists()


def test_an_upload_serves_only_its_sender_and_only_once(client):
    files = {"upload": upload(client, photos("a/1.png"), b"w").json()["id"]}
    new = {"name": "one", "images": files, "weights": files}
    assert client_of(new_user("Engineer", "engineer")).post("/api/projects", json=new).status_code == 404
    assert client.post("/api/projects", json=new).status_code == 202
    assert client.post("/api/projects", json=new | {"name": "two"}).status_code == 404
    assert upload(client_of(new_user("Reviewer")), photos("a/1.png")).status_code == 403


@pytest.mark.parametrize(
    ("setting", "images", "status"),
    [
        ({"CONCEPTLOOP_MAX_UPLOAD_GB": 1e-6}, photos("a/1.png", "a/2.png", "a/3.png"), 413),
        ({"CONCEPTLOOP_MAX_FILES": 2}, photos("a/1.png", "a/2.png", "a/3.png"), 413),
        ({}, photos("a/1.png", "../2.png"), 400),
        ({}, {}, 400),
    ],
)
def test_a_refused_upload_leaves_no_file(client, setting, images, status):
    with using(**setting):
        assert upload(client, images).status_code == status
    assert not stored_keys() and not list(settings().home.glob("upload-*"))


def test_an_upload_that_nobody_used_goes_after_a_day(client):
    old = upload(client, photos("a/1.png")).json()["id"]
    with transaction() as db:
        db.get(Upload, old).created_at = now() - timedelta(hours=25)
    new = upload(client, photos("a/1.png")).json()["id"]
    assert [key.split("/")[1] for key in storage.keys("uploads")] == [new]


def test_more_photos_join_with_higher_ids_and_leave_the_others_as_they_were(imported, user_files, tmp_path):
    client, before = client_of(), images_of()
    write_parts(tmp_path, 20, size=48, seed=1)
    old = read_folder(user_files.images)
    repeated, renamed = list(old)[:2]
    contents = read_folder(tmp_path) | {repeated: old[repeated], renamed: encoded(noise(0))}
    client.post("/api/projects/1/photos", json={"images": {"upload": upload(client, contents).json()["id"]}})
    run_jobs()
    after = images_of()
    assert after[:80] == before and reload(1).image_count == len({image.path for image in after}) == 101
    assert None not in {image.predicted for image in after}
    newest = client.get("/api/projects/1/imports").json()[0]
    assert repeated in client.get(f"/api/projects/1/imports/{newest['id']}/skipped.csv").text
    assert "21 added, 1 skipped" in client.get("/projects/1").text


def test_more_photos_need_a_class_of_the_project(imported):
    client = client_of()

    def add(contents, **more):
        images = {"upload": upload(client, contents).json()["id"]}
        client.post("/api/projects/1/photos", json={"images": images} | more)
        return run_jobs(allow_failure=True)[0].error

    assert "images of “rusty”" in add(photos("rusty/1.png"))
    assert add(photos("1.png", "test/2.png"), label="good") is None
    assert [(image.label, image.split) for image in images_of()[80:]] == [(1, "train"), (1, "test")]


def test_the_pictures_are_what_the_model_saw_and_its_sharper_twin(imported):
    reviewer = client_of(new_user("Reviewer", project_id=1))
    picture, original = (reviewer.get(f"/projects/1/images/1/{name}") for name in ("picture", "original"))
    assert "immutable" in picture.headers["cache-control"]
    small, sharp = (PIL.Image.open(io.BytesIO(answer.content)) for answer in (picture, original))
    assert (small.size, sharp.size) == ((32, 32), (48, 48))
    assert np.abs(np.asarray(sharp.resize((32, 32), PIL.Image.Resampling.BILINEAR), float) - small).mean() < 2
    assert reviewer.get("/", follow_redirects=False).headers["location"] == "/projects/1"
    assert reviewer.get("/projects/1", follow_redirects=False).headers["location"] == "/projects/1/review"


def test_a_project_is_renamed_and_deleted_with_its_files(imported):
    client = client_of()
    assert client.patch("/api/projects/1", json={"name": " "}).status_code == 400
    assert (
        client.patch("/api/projects/1", json={"name": "<b>Gußteile</b>"}).json()["name"] == "<b>Gußteile</b>"
    )
    assert "&lt;b&gt;Gußteile" in client.get("/").text
    client.post(
        "/api/projects/1/photos",
        json={"images": {"upload": upload(client, photos("good/1.png")).json()["id"]}},
    )
    assert client.delete("/api/projects/1").status_code == 204
    assert client.get("/api/projects").json() == [] and not stored_keys() and not run_jobs()


def test_the_command_asks_before_it_deletes(imported, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert cli("delete", "parts").status == 1
    assert cli("rename", "parts", "castings").status == 0
    assert reload(1).name == "castings"


numbers = st.floats(0.001, 300)
class_names = st.text(st.characters(categories=("L", "N", "P")), min_size=1, max_size=6)


@given(
    st.builds(
        Choices,
        classes=st.none() | st.lists(class_names, min_size=2, unique=True).map(tuple),
        size=st.none() | st.tuples(st.integers(8, 999), st.integers(8, 999)),
        mean=st.none() | st.tuples(numbers) | st.tuples(numbers, numbers, numbers),
    )
)
def test_the_settings_form_gives_back_what_it_was_shown(choices):
    assert parse_choices(as_text(choices)).model_dump() == choices.model_dump()
