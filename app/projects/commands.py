from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from conceptloop.app.errors import Refusal
from conceptloop.app.projects.options import (
    Activation,
    Arch,
    Classes,
    ClassLevel,
    DryRun,
    Encoding,
    Exclude,
    FileColumn,
    GroupColumn,
    Images,
    Interpolation,
    LabelColumn,
    LabelFrom,
    Labels,
    MaskFiles,
    Mean,
    Name,
    Resize,
    Size,
    Split,
    SplitColumn,
    Std,
    Target,
    Weights,
    WeightsKey,
    Window,
    choices_of,
    local_source,
    model_source,
    reading_of,
)
from conceptloop.app.terminal import AsJson, print_json

if TYPE_CHECKING:
    from conceptloop.app.projects.requests import Start

commands = typer.Typer()
_PANEL = "Projects"


@commands.command(rich_help_panel="The loop")
def create(
    context: typer.Context,
    name: Name,
    images: Images,
    weights: Weights = None,
    train: Annotated[
        bool, typer.Option("--train", help="Train a new head and model, starting from --weights.")
    ] = False,
    epochs: Annotated[int | None, typer.Option(min=1, help="Of the training, if there is one.")] = None,
    arch: Arch = None,
    activation: Activation = None,
    weights_key: WeightsKey = None,
    classes: Classes = None,
    size: Size = None,
    resize: Resize = None,
    interpolation: Interpolation = None,
    mean: Mean = None,
    std: Std = None,
    window: Window = None,
    labels: Labels = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    group_column: GroupColumn = None,
    split: Split = None,
    class_level: ClassLevel = None,
    mask_files: MaskFiles = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    target: Target = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Import images and a model. Without --weights, a model is trained from pretrained weights."""
    from conceptloop.app.accounts.service import local_user
    from conceptloop.app.database import transaction
    from conceptloop.app.jobs.waiting import ensure_worker
    from conceptloop.app.projects import service
    from conceptloop.app.projects.printing import follow, show_dry_run, show_import
    from conceptloop.app.projects.records import Project
    from conceptloop.app.projects.requests import Order

    choices, found, given = choices_of(context), local_source(images), model_source(weights)
    reading, table = reading_of(context)
    if dry_run:
        show_dry_run(Order(images=found, choices=choices, reading=reading, table=table), as_json=as_json)
        return
    ensure_worker()
    with transaction() as db:
        start: Start = "pretrained" if train or weights is None else "weights"
        started = service.create_project(
            db,
            local_user(db),
            name,
            found,
            choices,
            weights=given,
            start=start,
            epochs=epochs,
            extract=False,
            reading=reading,
            table=table,
        )
    try:
        follow(started, as_json=as_json)
    except (Refusal, KeyboardInterrupt):  # so that the same command, corrected, can use the same name
        with transaction() as db:
            project = db.get(Project, started.project_id)
            leftovers = service.delete_project(db, project) if project and not project.ready else None
        if leftovers:
            leftovers.free()
        raise
    show_import(started.id, as_json=as_json)


@commands.command(rich_help_panel=_PANEL)
def correct(
    context: typer.Context,
    name: Name,
    fix: Annotated[bool, typer.Option("--fix", help="Take the settings that the import offered.")] = False,
    weights: Weights = None,
    arch: Arch = None,
    activation: Activation = None,
    weights_key: WeightsKey = None,
    classes: Classes = None,
    size: Size = None,
    resize: Resize = None,
    interpolation: Interpolation = None,
    mean: Mean = None,
    std: Std = None,
    window: Window = None,
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    """Change a project's model settings. Once concepts are rated, the result is a new project."""
    from conceptloop.app.accounts.service import local_user
    from conceptloop.app.database import transaction
    from conceptloop.app.jobs.waiting import wait
    from conceptloop.app.projects import service
    from conceptloop.app.projects.printing import show_import

    changes, given = choices_of(context), model_source(weights)
    if not (fix or given or target or changes.model_fields_set):
        raise Refusal("Name a setting to change, or pass --fix.")
    with transaction() as db:
        project = service.find_project(db, name)
        if fix:
            changes = changes.over(service.suggested_fix(db, project))
        started = service.correct(
            db, local_user(db), project, changes, weights=given, target=target, extract=False
        )
    wait(started.job_id)
    show_import(started.id, as_json=as_json)


@commands.command(rich_help_panel=_PANEL)
def add(
    context: typer.Context,
    name: Name,
    images: Images,
    label: Annotated[
        str | None, typer.Option(help="The class of them all, if no folder or table gives it.")
    ] = None,
    challenge: Annotated[
        bool, typer.Option("--challenge", help="Hard photos: nothing trains on them or chooses by them.")
    ] = False,
    label_from: LabelFrom = None,
    labels: Labels = None,
    file_column: FileColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    group_column: GroupColumn = None,
    split: Split = None,
    class_level: ClassLevel = None,
    mask_files: MaskFiles = None,
    encoding: Encoding = None,
    exclude: Exclude = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Add photos. They join the next run; earlier runs keep the images that they had."""
    from conceptloop.app.accounts.service import local_user
    from conceptloop.app.database import transaction
    from conceptloop.app.projects import service
    from conceptloop.app.projects.printing import follow, show_dry_run, show_import
    from conceptloop.app.projects.requests import Order

    found, (reading, table) = local_source(images), reading_of(context)
    if dry_run:
        with transaction() as db:
            project = service.find_project(db, name)
        order = Order(images=found, label=label, challenge=challenge, reading=reading, table=table)
        show_dry_run(order, project, as_json=as_json)
        return
    with transaction() as db:
        started = service.add_photos(
            db,
            local_user(db),
            service.find_project(db, name),
            found,
            label=label,
            challenge=challenge,
            extract=False,
            reading=reading,
            table=table,
        )
    follow(started, as_json=as_json)
    show_import(started.id, as_json=as_json)


@commands.command("try", rich_help_panel=_PANEL)
def try_image(name: Name, photo: Path, as_json: AsJson = False) -> None:
    """Show the teacher's and the best student's predictions for a photo, and its concepts."""
    from conceptloop.app.database import transaction
    from conceptloop.app.jobs.waiting import wait
    from conceptloop.app.projects import service, trials

    with transaction() as db:
        project = service.find_project(db, name)
        job_id = trials.start_trial(db, project, photo.name, photo.read_bytes()).id
    wait(job_id)
    with transaction() as db:
        trial = trials.describe_trial(trials.find_trial(db, project, job_id))
    if as_json:
        print_json({"classes": project.classes} | trial.model_dump(include={"predictions", "regions"}))
        return
    for each in trial.predictions:
        print(f"{each.model}: {project.classes[each.label]} ({each.chances[each.label]:.1%})")
    for region in trial.regions:
        print(f"{region.name}: {region.area:.1%} of the picture")


@commands.command(rich_help_panel=_PANEL)
def rename(name: Name, new_name: str) -> None:
    """Rename a project."""
    from conceptloop.app.database import transaction
    from conceptloop.app.projects import service

    with transaction() as db:
        service.rename(db, service.find_project(db, name), new_name)


@commands.command(rich_help_panel=_PANEL)
def delete(name: Name, yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False) -> None:
    """Delete a project with its images, models, ratings and runs."""
    from conceptloop.app.database import transaction
    from conceptloop.app.projects import service

    with transaction() as db:
        count = service.find_project(db, name).image_count
    if not yes:
        typer.confirm(f"Delete “{name}” with its {count:,} images, models and ratings?", abort=True, err=True)
    with transaction() as db:
        leftovers = service.delete_project(db, service.find_project(db, name))
    leftovers.free()
