from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from conceptloop.app.errors import Refusal
from conceptloop.app.terminal import AsJson, print_json

if TYPE_CHECKING:
    from conceptloop.app.projects.requests import Choices, Source, Start
    from conceptloop.images.questions import Reading

commands = typer.Typer()
_PANEL = "Projects"


def _setting(description: str, form: str) -> typer.models.OptionInfo:
    return typer.Option(help=description, metavar=form, rich_help_panel="Model settings", show_default=False)


def _reading(description: str, form: str) -> typer.models.OptionInfo:
    return typer.Option(
        help=description, metavar=form, rich_help_panel="Reading the files", show_default=False
    )


Name = Annotated[str, typer.Argument(help="The project's name.")]
Images = Annotated[
    Path, typer.Option(help="A folder or zip of class folders, or of images and a label table.")
]
Weights = Annotated[Path | None, typer.Option(help="A .safetensors, .pt, .pth or .ckpt file, a Hugging Face folder, or hf-hub:ID.")]
Arch = Annotated[
    str | None,
    _setting("Such as resnet18, timm:resnet18 or file.py:build. Default: what the weights fit.", "ARCH"),
]
Activation = Annotated[str | None, _setting("In a replaced head, such as gelu. Default: what does best.", "NAME")]
WeightsKey = Annotated[str | None, _setting("Which weights of the file, such as state_dict_ema.", "KEY")]
Classes = Annotated[str | None, _setting("In the order of the model's outputs. Default: sorted.", "A,B")]
Size = Annotated[str | None, _setting("The model's input, N or HxW. Default: the architecture's usual.", "N")]
Resize = Annotated[
    str | None, _setting("Resize the shorter side to this, then crop the centre to --size.", "N")
]
Interpolation = Annotated[str | None, _setting("bilinear (default) or bicubic.", "KIND")]
Mean = Annotated[str | None, _setting("Of the normalisation. Default: the architecture's usual.", "R,G,B")]
Std = Annotated[str | None, _setting("Likewise.", "R,G,B")]
Window = Annotated[
    str | None, _setting("The 16-bit values for black and white. Default: from the images.", "LOW,HIGH")
]
Labels = Annotated[str | None, _reading("The table that has the labels, or “folders”.", "FILE")]
FileColumn = Annotated[str | None, _reading("The table's column of files, by heading or number.", "C")]
LabelColumn = Annotated[str | None, _reading("Its column of classes, or several 0/1 columns: a,b,c.", "C")]
SplitColumn = Annotated[str | None, _reading("Its column of splits, or “none”.", "C")]
GroupColumn = Annotated[str | None, _reading("Its column of groups that share a split, or “none”.", "C")]
Split = Annotated[
    list[str] | None, _reading("What a folder or a cell stands for: 0=train,1=val.", "NAME=SPLIT")
]
ClassLevel = Annotated[str | None, _reading("How deep the class folders lie, from 1.", "N")]
MaskFiles = Annotated[str | None, _reading("skip or keep the files that look like masks.", "WHAT")]
Encoding = Annotated[str | None, _reading("Of a table that is not UTF-8. Default: cp1252.", "NAME")]
Exclude = Annotated[list[str] | None, _reading("Leave out the files and folders that match.", "GLOB")]
Target = Annotated[str | None, _reading("The one of several yes/no outputs to examine.", "OUTPUT")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print how the files are read, and stop.")]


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

    choices, found, given = _choices(context), _local(images), _model(weights)
    reading, table = _how_to_read(context)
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

    changes, given = _choices(context), _model(weights)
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
    label_from: Annotated[str | None, _reading("all or files, if they contradict --label.", "WHICH")] = None,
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

    found, (reading, table) = _local(images), _how_to_read(context)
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


def _local(path: Path) -> "Source":
    from conceptloop.app.projects.requests import Source

    if not path.exists():
        raise Refusal(f"There is no file or folder {path}.")
    return Source(path=str(path.absolute()))


def _model(path: Path | None) -> "Source | None":
    from conceptloop.app.projects.requests import Source
    from conceptloop.models.spec import HUB

    return path and (Source(path=path.as_posix()) if str(path).startswith(HUB) else _local(path))


def _choices(context: typer.Context) -> "Choices":
    """The options that are model settings."""
    from conceptloop.app.projects.typed import parse_choices
    from conceptloop.models.spec import is_factory

    typed = dict(context.params)
    if is_factory(typed["arch"] or ""):  # the worker has another working directory
        file, _, function = typed["arch"].rpartition(":")
        typed["arch"] = f"{_local(Path(file).expanduser()).path}:{function}"
    return parse_choices(typed)


def _how_to_read(context: typer.Context) -> tuple["Reading", "Source | None"]:
    """The options on reading the files, and the table that `--labels` names if it is not among them."""
    from conceptloop.app.projects.typed import parse_reading
    from conceptloop.images.questions import SPLIT

    typed, table = dict(context.params), None
    typed["exclude"] = "\n".join(typed["exclude"] or ())
    for pair in filter(None, ",".join(typed["split"] or ()).split(",")):
        name, _, split = pair.rpartition("=")
        if not name:
            raise Refusal(f"The split “{pair}” cannot be used: give a name and its split, as 0=train.")
        typed[SPLIT + name.strip()] = split.strip()
    if typed["labels"] and (path := Path(typed["labels"]).absolute()).is_file():
        folder = Path(typed["images"]).absolute()
        is_inside = path.is_relative_to(folder) and path != folder and ".." not in path.parts
        typed["labels"], table = (
            (path.relative_to(folder).as_posix(), None) if is_inside else (None, _local(path))
        )
    return parse_reading(typed), table
