"""The command line's options for images and models, and what they come to."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from conceptloop.app.errors import Refusal

if TYPE_CHECKING:
    from conceptloop.app.projects.requests import Choices, Source
    from conceptloop.images.questions import Reading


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
Weights = Annotated[
    Path | None,
    typer.Option(help="A .safetensors, .pt, .pth or .ckpt file, a Hugging Face folder, or hf-hub:ID."),
]
Arch = Annotated[
    str | None,
    _setting("Such as resnet18, timm:resnet18 or file.py:build. Default: what the weights fit.", "ARCH"),
]
Activation = Annotated[
    str | None, _setting("In a replaced head, such as gelu. Default: what does best.", "NAME")
]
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
LabelFrom = Annotated[str | None, _reading("all or files, if they contradict --label.", "WHICH")]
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


def local_source(path: Path) -> "Source":
    from conceptloop.app.projects.requests import Source

    if not path.exists():
        raise Refusal(f"There is no file or folder {path}.")
    return Source(path=str(path.absolute()))


def model_source(path: Path | None) -> "Source | None":
    from conceptloop.app.projects.requests import Source
    from conceptloop.models.spec import HUB

    if path is None:
        return None
    return Source(path=path.as_posix()) if str(path).startswith(HUB) else local_source(path)


def choices_of(context: typer.Context) -> "Choices":
    """The options that are model settings."""
    from conceptloop.app.projects.typed import parse_choices
    from conceptloop.models.spec import is_factory

    typed = dict(context.params)
    if is_factory(typed["arch"] or ""):  # the worker has another working directory
        file, _, function = typed["arch"].rpartition(":")
        typed["arch"] = f"{local_source(Path(file).expanduser()).path}:{function}"
    return parse_choices(typed)


def reading_of(context: typer.Context) -> tuple["Reading", "Source | None"]:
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
            (path.relative_to(folder).as_posix(), None) if is_inside else (None, local_source(path))
        )
    return parse_reading(typed), table
