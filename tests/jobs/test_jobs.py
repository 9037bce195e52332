from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from sqlalchemy import func, select, table

from conceptloop.app.database import transaction
from conceptloop.app.jobs import service
from conceptloop.app.jobs.records import Job
from conceptloop.worker import attempts
from tests.support.clients import client_of, new_user
from tests.support.jobs import bare_project, enqueue, job_record
from tests.support.live import Server, assert_accessible, open_page


def tickets():
    with transaction() as db:
        schema = "dbos" if db.get_bind().dialect.name == "postgresql" else None
        return db.scalar(select(func.count()).select_from(table("workflow_status", schema=schema)))


def test_a_job_and_its_ticket_commit_together_or_not_at_all(home):
    project = bare_project()
    with pytest.raises(ZeroDivisionError), transaction() as db:
        service.enqueue(db, "probe", project.id)
        raise ZeroDivisionError
    assert tickets() == 0

    enqueue(project=project)
    assert tickets() == 1


def test_a_waiting_job_tells_its_place_and_that_no_worker_is_alive(client):
    ids = [enqueue(), enqueue(quick=True), enqueue()]
    statuses = [client.get(f"/api/jobs/{job_id}").json() for job_id in ids]
    assert [status["place"] for status in statuses] == [1, 1, 2]
    assert all(status["no_worker"] for status in statuses)


def test_many_clicks_on_retry_start_one_attempt(client):
    job_id = enqueue()
    assert client.post(f"/api/jobs/{job_id}/cancel").json()["state"] == "cancelled"

    def retry(_):
        with transaction() as db:
            service.retry(db, db.get(Job, job_id))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(retry, range(8)))
    assert (job_record(job_id).state, job_record(job_id).attempt, tickets()) == ("queued", 2, 2)


def test_a_finished_job_can_be_neither_cancelled_nor_retried(client):
    job_id = enqueue()
    with transaction() as db:
        service.end(db, db.get(Job, job_id), "done")
    assert client.post(f"/api/jobs/{job_id}/cancel").json()["state"] == "done"
    assert client.post(f"/api/jobs/{job_id}/retry").status_code == 409


def test_a_reviewer_sees_progress_but_no_result_and_steers_only_quick_jobs(home):
    project = bare_project()
    reviewer = client_of(new_user("Reviewer", project_id=project.id))
    long_id, quick_id = enqueue(project=project), enqueue(project=project, quick=True)
    with transaction() as db:
        db.get(Job, long_id).result = {"importance": 0.9}

    assert reviewer.get(f"/api/jobs/{long_id}").json()["result"] is None
    assert client_of().get(f"/api/jobs/{long_id}").json()["result"] == {"importance": 0.9}
    assert reviewer.post(f"/api/jobs/{long_id}/cancel").status_code == 403
    assert reviewer.post(f"/api/jobs/{quick_id}/cancel").status_code == 200


def test_an_engineer_sees_the_jobs_of_their_own_projects_only(home):
    own, other = bare_project("Own"), bare_project("Secret")
    engineer = client_of(new_user("Engineer", "engineer", project_id=own.id, project_role="engineer"))
    own_id, _ = enqueue(project=own), enqueue(project=other)

    assert [job["id"] for job in engineer.get("/api/jobs").json()] == [own_id]
    page = engineer.get("/workers").text
    assert "Own" in page and "Secret" not in page


def test_the_page_follows_a_job_through_waiting_failing_retrying_and_cancelling(home, browser):
    job_id = enqueue()
    with Server("serve", "--no-worker") as live, open_page(browser, live) as page:
        page.goto("/workers")
        expect(page.get_by_text("No worker is running.")).to_be_visible()
        assert_accessible(page)
        page.get_by_role("link", name="Log").click()
        expect(page.get_by_text("conceptloop worker", exact=True)).to_be_visible()
        assert_accessible(page)

        attempts.fail(job_id, 1, "The <b>loss</b> diverged.", "Traceback")
        expect(page.get_by_text("Where it failed")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_text("The <b>loss</b> diverged.")
        assert_accessible(page)

        page.get_by_role("button", name="Try again").click()
        expect(page.get_by_text("Queued again by hand")).to_be_visible()
        page.get_by_role("button", name="Cancel").click()
        expect(page.get_by_role("alert")).to_have_text("This was cancelled.")


def test_a_run_has_the_name_that_its_project_gives_it_and_a_link(after_run):
    job_id = after_run.get("/api/projects/1/runs/1").json()["job_id"]
    assert '<a href="/projects/1/runs/1">Run 1</a>' in after_run.get("/workers").text
    log = after_run.get(f"/jobs/{job_id}").text
    assert "<h1>Run 1" in log and 'href="/projects/1/runs/1"' in log
