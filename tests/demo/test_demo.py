import pytest

from conceptloop.app.database import transaction
from conceptloop.app.demo import service
from conceptloop.app.errors import Conflict
from conceptloop.app.projects.pictures import picture
from conceptloop.app.projects.records import Project
from tests.support.clients import run_jobs
from tests.support.live import Server, assert_accessible, open_page
from tests.support.projects import images_of, reload


@pytest.fixture
def few_parts(monkeypatch):
    for name, value in {"PARTS": 40, "PHOTO": 48, "EPOCHS": 1}.items():
        monkeypatch.setattr(service, name, value)
    monkeypatch.setattr(service, "BENCHES", {"train": (24, 0), "val": (8, 0), "test": (12, 2)})
    monkeypatch.setattr(service, "BENCH_MODEL", service.BENCH_MODEL.model_copy(update={"size": (32, 32)}))


def test_the_first_page_shows_progress_and_then_the_way_to_the_review(client, few_parts):
    first = f"/projects/{service.ensure_demo()}/demo"
    assert "<job-progress" in client.get(first).text
    run_jobs()
    assert "Open the review" in client.get(first).text
    assert client.get(f"{first}/marked.png").headers["content-type"] == "image/png"


def test_a_second_start_finds_the_same_project(client, few_parts):
    assert service.ensure_demo() == service.ensure_demo()
    assert len(client.get("/api/jobs").json()) == 1


def test_the_second_demo_is_a_click_away_and_holds_out_its_counter_examples(client, few_parts):
    first = f"/projects/{service.ensure_demo()}/demo"
    client.post("/api/jobs/1/cancel").raise_for_status()
    places = {client.post(f"{first}/other", follow_redirects=False).headers["location"] for _ in range(2)}
    assert places == {"/projects/2/demo"}
    run_jobs()
    assert "Show what matters" in client.get("/projects/2/demo").text
    project, against = reload(2), []
    for image in images_of(2):
        red, green, _ = picture(project, image)[[0, -1]].mean((0, 1))
        against += [image.split] * (int(green > red) != image.label)
    assert against == ["test"] * 4


def test_a_users_own_project_is_not_taken_for_the_demo(imported):
    with transaction() as db:
        project = db.get(Project, imported.id)
        project.name, project.classes = service.NAME, ["cat", "dog"]
    with pytest.raises(Conflict, match="Rename it"):
        service.ensure_demo()


@pytest.mark.slow
def test_the_demo_learns_the_mark_and_one_click_fixes_it(home, browser, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with Server("demo") as live, open_page(browser, live, signed_in=False) as page:
        page.goto(live.link)
        assert_accessible(page)
        page.get_by_role("link", name="Open the review").click()
        page.get_by_role("button", name="Should not matter").click()
        page.get_by_role("link", name="Finish and retrain").click()
        page.get_by_role("button", name="Retrain").click()
        page.locator(".verdict").wait_for()
        results = live.client().get("/api/projects/1/runs/1/results").json()
    assert results["flags"][0]["before"]["value"] > 0.9
    assert results["verdict"] == "fixed"
