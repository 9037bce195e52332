from fastapi import APIRouter, Request, Response

from conceptloop.app.accounts.access import EngineerProject
from conceptloop.app.exports import service
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs.service import best_run, finished_run
from conceptloop.app.web import Db, redirect, render

router = APIRouter(prefix="/projects/{project_id}/export")


@router.get("")
def show_export(
    request: Request, db: Db, project: EngineerProject, run: int | None = None, job: int | None = None
) -> Response:
    chosen = finished_run(db, project, run) if run else best_run(db, project)
    return render(
        request,
        "exports/export.html",
        project=project,
        run=chosen,
        usage={
            form: service.model_metadata(chosen, form)["usage"] for form in ("safetensors", "onnx") if chosen
        },
        extraction=newest_extraction(db, project),
        job=service.find_export(db, project, job) if job else None,
    )


@router.post("/onnx")
def export_onnx(db: Db, project: EngineerProject, run: int) -> Response:
    job = service.start_onnx(db, finished_run(db, project, run))
    return redirect(f"/projects/{project.id}/export?run={run}&job={job.id}#onnx")


@router.post("/masks")
def export_masks(db: Db, project: EngineerProject, run: int | None = None) -> Response:
    chosen = f"run={run}&" if run else ""
    return redirect(f"/projects/{project.id}/export?{chosen}job={service.start_masks(db, project).id}#masks")
