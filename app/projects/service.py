"""Create, correct, extend, rename and delete projects."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from conceptloop.app import storage
from conceptloop.app.accounts import service as accounts
from conceptloop.app.accounts.records import User
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, Forbidden, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Image, Import, Project, Upload
from conceptloop.app.projects.requests import Choices, Order, Pause, Source, Start
from conceptloop.app.review.records import Concept, Rating
from conceptloop.images.entries import some
from conceptloop.images.questions import Reading
from conceptloop.models.spec import is_factory

_LONGEST_NAME = 100
_STOP_SECONDS = 2  # a cancelled job's process is gone by then


@dataclass(frozen=True)
class Leftovers:
    """The files of what was deleted. Free them once the deletion is committed."""

    prefixes: list[str]
    in_use: bool

    def free(self) -> None:
        if self.in_use:
            time.sleep(_STOP_SECONDS)
        for prefix in self.prefixes:
            storage.delete_prefix(prefix)


def find_project(db: Session, name: str) -> Project:
    project = db.scalar(select(Project).where(Project.name == name.strip()))
    if project is None:
        names = list(db.scalars(select(Project.name).order_by(Project.id.desc())))
        there = f"The projects are {some(names, 10)}." if names else "Make one with `conceptloop create`."
        raise NotFound(f"There is no project “{name}”. {there}")
    return project


def find_image(db: Session, project: Project, image_id: int) -> Image:
    image = db.get(Image, image_id)
    if image is None or image.project_id != project.id:
        raise NotFound("There is no such image in this project.")
    return image


def imports_of(db: Session, project: Project) -> list[Import]:
    """Newest first."""
    return list(db.scalars(select(Import).where(Import.project_id == project.id).order_by(Import.id.desc())))


def find_import(db: Session, project: Project, import_id: int) -> Import:
    found = db.get(Import, import_id)
    if found is None or found.project_id != project.id:
        raise NotFound("There is no such import in this project.")
    return found


def current_import(db: Session, project: Project) -> Import | None:
    """The import that brought the project's present model."""
    return next((each for each in imports_of(db, project) if each.kind == "whole" and each.report), None)


def create_project(
    db: Session,
    user: User,
    name: str,
    images: Source,
    choices: Choices,
    *,
    weights: Source | Path | None = None,
    start: Start = "weights",
    epochs: int | None = None,
    extract: bool = True,
    reading: Reading | None = None,
    table: Source | None = None,
    pause: Pause = "never",
) -> Import:
    if isinstance(weights, Path):
        weights = Source(path=str(weights))
    order = Order(
        images=images, weights=weights, choices=choices, start=start, epochs=epochs, extract=extract
    )
    order = replace(order, reading=reading or Reading(), table=table, pause=pause)
    _check_model(order)
    check_host_access(user, choices.arch, *order.sources)
    project = _new_project(db, user, name)
    claim(db, user, project, *order.sources)
    return begin(db, project, "whole", order)


def present_choices(db: Session, project: Project) -> Choices:
    """The settings in force or, before an import has succeeded, those of the last attempt."""
    if not project.ready:
        return imports_of(db, project)[0].order.choices
    spec = project.teacher.spec
    classes = spec.output_names or tuple(project.classes)
    return Choices(arch=spec.arch, activation=spec.activation).over(
        Choices.of(classes, spec.framing, spec.mean, spec.std)
    )


def is_rated(db: Session, project: Project) -> bool:
    rated = exists().where(Rating.concept_id == Concept.id, Concept.project_id == project.id)
    return bool(db.scalar(select(rated)))


def correct(
    db: Session,
    user: User,
    project: Project,
    changes: Choices,
    *,
    weights: Source | None = None,
    start: Start | None = None,
    target: str | None = None,
    extract: bool = True,
) -> Import:
    """Imports again, from what is stored, with other settings or another model: `weights`, or one to `start`.

    Ratings are about the concepts of the old settings, so a project that has any stays as it is, and the
    result is a new project beside it.
    """
    require_idle(db, project)
    typed = (current_import(db, project) or imports_of(db, project)[0]).order.choices
    is_new_model = bool(weights) or start in ("pretrained", "scratch")
    if is_new_model:
        typed = _for_another_model(project, typed)
    elif project.ready:
        typed = Choices(weights_key=None).over(typed)  # only those weights were stored
    choices = changes.over(typed)
    check_host_access(user, choices.arch if choices.arch != typed.arch else None, weights)
    if project.ready:
        stored = Source(project_id=project.id)
        order = Order(images=stored, weights=stored, choices=choices, extract=extract)
    else:
        order = replace(imports_of(db, project)[0].order, choices=choices, pause="never")
    if is_new_model:
        order = replace(order, weights=weights, start=start or "weights")
    if target:
        order = replace(order, reading=replace(order.reading, target=target))
    _check_model(order)
    if is_rated(db, project):
        key, project = project.pseudonym_key, _new_project(db, user, _free_name(db, project.name))
        project.first_prefix = key
    else:
        cancel_jobs(db, project)
    claim(db, user, project, weights)
    return begin(db, project, "whole", order)


def _for_another_model(project: Project, typed: Choices) -> Choices:
    """What was set for one model says nothing of the next. No file can name a factory, though."""
    if project.ready and not is_factory(project.teacher.spec.arch):
        return Choices(window=project.teacher.spec.framing.window)
    factory = typed.arch if is_factory(typed.arch or "") else None
    return Choices(arch=factory, activation=None, weights_key=None).over(typed)


def changed(db: Session, project: Project, form: Choices) -> Choices:
    """Of a form that showed all settings, those that the user touched. The others stay open to advice."""
    shown, sent = present_choices(db, project).model_dump(), form.model_dump(exclude_unset=True)
    names = {name for name, value in sent.items() if value != shown[name]}
    if names & {"size", "resize"}:  # a size alone would say that there is no crop
        names |= {"size", "resize"} & sent.keys()
    return Choices.model_validate({name: sent[name] for name in names})


def suggested_fix(db: Session, project: Project) -> Choices:
    current = current_import(db, project)
    fix = current.report.advice.fix if current and current.report and current.report.advice else None
    if fix is None:
        raise Conflict("The import found no settings that fit better.")
    return Choices.model_validate(fix.changes)


def add_photos(
    db: Session,
    user: User,
    project: Project,
    images: Source,
    *,
    label: str | None = None,
    challenge: bool = False,
    extract: bool = True,
    reading: Reading | None = None,
    table: Source | None = None,
    pause: Pause = "never",
) -> Import:
    require_idle(db, project)
    check_host_access(user, None, images, table)
    if not project.ready:
        raise Conflict("More photos can be added once the first import has finished.")
    if label is not None:
        check_class(project, label)
    claim(db, user, project, images, table)
    order = Order(images=images, label=label, challenge=challenge, extract=extract, table=table, pause=pause)
    return begin(db, project, "more", replace(order, reading=reading or Reading()))


def check_class(project: Project, name: str) -> None:
    if name not in project.classes:
        raise Refusal(f"“{name}” is not one of the classes: {some(project.classes, 20)}.", field="label")


def scoring(db: Session, project: Project) -> Job | None:
    """The job that is giving the remaining images their predictions, if there is one."""
    active = Job.state.in_(("queued", "running"))
    return db.scalar(select(Job).where(Job.project_id == project.id, Job.kind == "score_images", active))


def score_images(db: Session, project: Project) -> Job:
    lock(db, project)
    return scoring(db, project) or jobs.enqueue(db, "score_images", project.teacher.project_id)


def rename(db: Session, project: Project, name: str) -> None:
    name = name.strip()
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable():
        raise Refusal(f"A project's name needs 1 to {_LONGEST_NAME} characters, on one line.", field="name")
    if name != project.name and _is_taken(db, name):
        raise Conflict(
            f"There is a project named “{name}” already. Choose another name, or delete that one.",
            field="name",
        )
    project.name = name


def delete_project(db: Session, project: Project) -> Leftovers:
    lock(db, project)
    in_use = cancel_jobs(db, project)
    uploads = db.scalars(select(Upload).where(Upload.project_id == project.id))
    leftovers = Leftovers([project.prefix, *(upload.prefix for upload in uploads)], in_use)
    db.execute(delete(Project).where(Project.id == project.id))
    return leftovers


def cancel_jobs(db: Session, project: Project, *, but: int | None = None) -> bool:
    """Returns whether any of them was running."""
    active = select(Job).where(Job.project_id == project.id, Job.state.in_(("queued", "running")))
    found = [job for job in db.scalars(active) if job.id != but]
    running = any(job.state == "running" for job in found)
    for job in found:
        jobs.cancel(db, job)
    return running


def _new_project(db: Session, user: User, name: str) -> Project:
    project = Project()
    rename(db, project, name)
    db.add(project)
    db.flush()
    accounts.add_member(db, project, user, "engineer")
    return project


def _is_taken(db: Session, name: str) -> bool:
    return db.scalar(select(Project.id).where(Project.name == name)) is not None


def _free_name(db: Session, name: str) -> str:
    number = 2
    while _is_taken(db, free := f"{name[: _LONGEST_NAME - 10]} ({number})"):
        number += 1
    return free


def begin(db: Session, project: Project, kind: Literal["whole", "more"], order: Order) -> Import:
    name = "import_project" if kind == "whole" else "add_photos"
    job = jobs.enqueue(db, name, project.id, quick=order.pause == "always")
    started = Import(project_id=project.id, job=job, kind=kind, order=order)
    db.add(started)
    db.flush()
    return started


def require_idle(db: Session, project: Project) -> None:
    lock(db, project)
    if any(each.job.active for each in imports_of(db, project)):
        raise Conflict("An import is under way in this project. Wait for it, or cancel it.")


def _check_model(order: Order) -> None:
    if order.weights is None and (order.start == "weights" or order.choices.arch is None):
        raise Refusal("Give the model's weights, or name an architecture to be trained.")
    if order.weights and order.start == "scratch":
        raise Refusal("Training from scratch takes no weights.")


def check_host_access(user: User, arch: str | None, *sources: Source | None) -> None:
    if user.is_administrator:
        return
    if arch and is_factory(arch):
        raise Forbidden("A factory runs code on the worker's host, so only an administrator can name one.")
    if any(source and source.path for source in sources):
        raise Forbidden("Only an administrator can import from a path on the server. Upload the files.")


def claim(db: Session, user: User, project: Project, *sources: Source | None) -> None:
    """From here on the uploads belong to the project, and go when it does."""
    for upload_id in {source.upload for source in sources if source and source.upload}:
        upload = db.get(Upload, upload_id)
        if upload is None or upload.user_id != user.id or upload.project_id is not None:
            raise NotFound("The upload is gone or has been used. Upload the files again.")
        upload.project_id = project.id
