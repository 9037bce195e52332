from pathlib import Path
from typing import Annotated

import typer

from conceptloop.app.errors import Refusal
from conceptloop.app.terminal import AsJson, print_json

commands = typer.Typer()


@commands.command(rich_help_panel="The loop")
def point(
    project_name: Annotated[str, typer.Argument(metavar="NAME", help="The project's name.")],
    masks: Annotated[
        Path, typer.Option(help="A folder or zip of IMAGE_PATH.png, non-zero on the thing, or COCO JSON.")
    ],
    outside: Annotated[bool, typer.Option("--outside", help="The concept is everything else.")] = False,
    name: Annotated[str, typer.Option(help="What to call the concept.")] = "",
    category: Annotated[str | None, typer.Option(help="Of a COCO file's categories, only this one.")] = None,
    general: Annotated[
        bool, typer.Option("--general", help="Find it in the other images with the general-purpose network.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Make a concept of your masks or boxes, for a few images or all."""
    from conceptloop.app.accounts.service import local_user
    from conceptloop.app.database import transaction
    from conceptloop.app.jobs import waiting
    from conceptloop.app.pointing import service
    from conceptloop.app.pointing.schemas import Brought, NewMasks
    from conceptloop.app.projects.schemas import Files
    from conceptloop.app.projects.service import find_project
    from conceptloop.app.review.concepts import Viewer
    from conceptloop.app.review.records import Concept
    from conceptloop.app.review.schemas import MAX_NAME

    if not masks.exists():
        raise Refusal(f"There is no folder or file at {masks}.")
    if len(name) > MAX_NAME:
        raise Refusal(f"A concept's name can have at most {MAX_NAME} characters.")
    files = Files(path=str(masks.absolute()))
    wanted = NewMasks(files=files, outside=outside, name=name, category=category, general=general)
    with transaction() as db:
        viewer = Viewer(local_user(db), find_project(db, project_name), engineer=True)
        job_id = service.bring(db, viewer, wanted).id
    waiting.ensure_worker()
    brought = Brought.model_validate(waiting.wait(job_id))
    with transaction() as db:
        concept = db.get_one(Concept, brought.concept_id)
    effect = concept.finding.effect.value
    if as_json:
        counts = brought.model_dump(exclude={"concept_id"})
        return print_json({"id": concept.number, "name": concept.name, "effect": effect, **counts})
    print(f"Images with a mask: {brought.masks}. With a box: {brought.boxes}. Learned: {brought.learned}.")
    print(f"It is concept {concept.number}, with an effect of {effect:.0%}.")
    return None
