from typing import Literal

from fastapi import APIRouter, Request, Response

from conceptloop.app.accounts.access import EngineerProject
from conceptloop.app.errors import Conflict
from conceptloop.app.exports import service
from conceptloop.app.review.service import newest_extraction
from conceptloop.app.runs.service import list_runs
from conceptloop.app.web import Db, redirect, render

router = APIRouter(prefix="/projects/{project_id}/export")


@router.get("")
def show_export(
    request: Request,
    db: Db,
    project: EngineerProject,
    run: int | None = None,
    imported: bool = False,
    job: int | None = None,
) -> Response:
    try:
        subject = service.chosen(db, project, run, imported=imported)
    except Conflict:
        if run is not None:
            raise
        subject = None
    return render(
        request,
        "exports/export.html",
        project=project,
        subject=subject,
        harmed=not subject and any(each.finished for each in list_runs(db, project)),
        trained_here=service.trained_here(db, project),
        usage={
            form: service.model_metadata(subject, form)["usage"]
            for form in ("safetensors", "onnx")
            if subject
        },
        extraction=newest_extraction(db, project),
        job=service.find_export(db, project, job) if job else None,
    )


@router.post("/{kind}")
def start_export(
    db: Db,
    project: EngineerProject,
    kind: Literal["onnx", "predictions", "masks"],
    run: int | None = None,
    imported: bool = False,
) -> Response:
    if kind == "masks":
        job = service.start_masks(db, project)
    else:
        start = service.start_onnx if kind == "onnx" else service.start_predictions
        job = start(db, service.chosen(db, project, run, imported=imported))
    chosen = f"run={run}&" if run else "imported=true&" * imported
    return redirect(f"/projects/{project.id}/export?{chosen}job={job.id}#{kind}")
