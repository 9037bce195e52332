from typing import TYPE_CHECKING, Annotated

import typer

from conceptloop.app.errors import Refusal
from conceptloop.app.terminal import AsJson, print_json, say

if TYPE_CHECKING:
    from conceptloop.app.review.answers import Answer

commands = typer.Typer()
Name = Annotated[str, typer.Argument(help="The project's name.")]


@commands.command(rich_help_panel="The loop")
def extract(
    name: Name,
    concepts: Annotated[int | None, typer.Option(help="How many. Default: chosen automatically.")] = None,
    next_round: Annotated[
        bool, typer.Option("--next-round", help="Extract from the best student of the newest round.")
    ] = False,
    general: Annotated[
        bool,
        typer.Option(
            "--general",
            help="Outline with DINOv2-small: downloaded once, or read from CONCEPTLOOP_GENERAL_WEIGHTS.",
        ),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find the concepts that the model relies on."""
    from conceptloop.app.accounts.service import local_user
    from conceptloop.app.database import transaction
    from conceptloop.app.jobs import waiting
    from conceptloop.app.jobs.waiting import wait
    from conceptloop.app.projects.service import find_project
    from conceptloop.app.review import service
    from conceptloop.app.review.concepts import Viewer, review
    from conceptloop.app.runs.service import best_run

    with transaction() as db:
        project, model = find_project(db, name), None
        if next_round:
            run = best_run(db, project)
            if run is None:
                raise Refusal(f"“{name}” has no student yet. Retrain first.")
            model = run.student
        waiting.ensure_worker()  # it loads torch while the job is queued
        extraction = service.start_extraction(db, project, model, concepts, general=general, mask_all=False)
        job_id = extraction.job_id if extraction.working else None  # a round that was reopened has no work
    if job_id:
        wait(job_id)
    with transaction() as db:
        found = review(db, Viewer(local_user(db), project, engineer=True)).concepts
    numbers = {concept.id: concept.number for concept in found}
    listed = [
        {
            "id": concept.number,
            "importance": concept.revealed.importance,
            "effect": concept.revealed.effect.value,
            "name": concept.name,
            "kind": concept.kind,
            "probe": concept.probe,
            "column": concept.column,
            "share": concept.revealed.share,
            "surrounds": numbers.get(concept.surrounds_id or 0),
            "folded": concept.folded,
            "sentence": f"{concept.revealed.effect_sentence} {concept.revealed.seen_sentence}",
        }
        for concept in found
        if concept.revealed
    ]
    if as_json:
        return print_json({"concepts": listed})
    print(" id  effect  importance")
    for row in listed:
        label = f"{row['name']}: " if row["name"] else ""
        halo = f" A halo of {row['surrounds']}." if row["surrounds"] else ""
        importance = f"{row['importance']:.2f}" if row["kind"] == "region" else "-"
        figures = f"{row['id']:>3}  {row['effect']:>6.0%}  {importance:>10}"
        print(f"{figures}  {label}{row['sentence']}{halo}")
    return None


@commands.command(rich_help_panel="The loop")
def rate(
    name: Name,
    ratings: Annotated[
        list[str],
        typer.Argument(
            metavar="ID=IMPORTANCE...",
            help="0 (should not matter) to 1 (essential), fine or unsure. Up to 0.25 flags a concept.",
        ),
    ],
) -> None:
    """Rate the concepts that are under review."""
    from conceptloop.app.accounts.service import local_user
    from conceptloop.app.database import transaction
    from conceptloop.app.projects.service import find_project
    from conceptloop.app.review import answers
    from conceptloop.app.review.concepts import outcome
    from conceptloop.app.review.ratings import rate_by_number
    from conceptloop.app.review.tally import tallies

    given = dict(map(_parse, ratings))
    with transaction() as db:
        rated = rate_by_number(db, find_project(db, name), local_user(db), given)
        tallied = tallies(db, rated)
    for concept in rated:
        used = tallied[concept.id].answer
        overruled = (
            "" if used == given[concept.number] else f" With the others' say: {answers.wording(used)}."
        )
        say(f"{concept.title}: {answers.wording(given[concept.number])}.{overruled} {outcome(concept, used)}")


def _parse(rating: str) -> tuple[int, "Answer"]:
    number, _, answer = rating.partition("=")
    try:
        if answer in ("fine", "unsure"):
            return int(number), "fine" if answer == "fine" else "unsure"
        if 0 <= float(answer) <= 1:
            return int(number), float(answer)
    except ValueError:
        pass
    raise Refusal(
        f"“{rating}” is not a rating. Write ID=IMPORTANCE, with a number from 0 to 1, fine or unsure."
    )
