"""Concepts that people make: by splitting, merging or pointing. The worker does the making."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.errors import Conflict, NotFound, Refusal
from conceptloop.app.jobs import service as jobs
from conceptloop.app.jobs.records import Job
from conceptloop.app.projects.records import Project
from conceptloop.app.review import lineage, service
from conceptloop.app.review.answers import definite, flags, wording
from conceptloop.app.review.concepts import Viewer, visible_names
from conceptloop.app.review.records import MAX_NUMBER, Concept, Extraction, MaskSet
from conceptloop.app.review.schemas import Asked, Made, NewMerge, Option
from conceptloop.app.review.sentences import joined
from conceptloop.app.review.tally import Tally, Vote, differ, tallies

_ACTIVE = ("queued", "running")


class Question(Conflict):
    """Going ahead would make answers stop counting, so somebody must say so."""

    def __init__(self, detail: str, seen: int, options: Sequence[Option]) -> None:
        super().__init__(detail)
        self.asked = Asked(detail=detail, seen=seen, options=list(options))


def split(db: Session, project: Project, concept: Concept) -> Job:
    _require_regions(db, service.lock_review(db, project), [concept])
    return enqueue_once(db, project, "split", concept_id=concept.id)


def merge(db: Session, viewer: Viewer, given: NewMerge) -> Job:
    project, ids = viewer.project, sorted(set(given.concept_ids))
    concepts = [service.find_concept(db, project, concept_id) for concept_id in ids]
    if len(concepts) < 2:
        raise Refusal("Choose at least two different concepts to merge.")
    if given.keep not in (None, *ids):
        raise Refusal("The answers to keep must be those of one of the concepts that are merged.")
    _require_regions(db, service.lock_review(db, project), concepts)
    tallied = tallies(db, concepts)
    if not differ([tallied[concept_id] for concept_id in ids]):
        return enqueue_once(db, project, "merge", concept_ids=ids)
    if not all(viewer.sees_all(tallied[concept_id]) for concept_id in ids):
        raise Conflict("Merging would change other people’s answers. Answer each of these yourself first.")
    seen = service.last_rating(db, project.id)
    if given.keep is None or (given.seen is not None and _since(given.seen, tallied, concepts)):
        names = visible_names(db, viewer, concepts)
        options = [
            Option(label=f"{wording(tallied[c].answer)}, as for “{names[c]}”", keep=c)
            for c in ids
            if definite(tallied[c].answer)
        ]
        detail = (
            "These were answered differently. The merged concept keeps the answers to one of them. Which?"
        )
        raise Question(detail, seen, options)
    return enqueue_once(db, project, "merge", concept_ids=ids, keep=given.keep, seen=seen)


def _require_regions(db: Session, extraction: Extraction, concepts: Sequence[Concept]) -> None:
    lineage.require_active(db, extraction, concepts)
    if not all(concept.has_mask for concept in concepts):
        raise Refusal("A condition has no place in the picture, so it cannot be split or merged.")


def enqueue_once(db: Session, project: Project, kind: str, **arguments: object) -> Job:
    """A browser asks again when the connection was cut before the reply."""
    active = select(Job).where(Job.project_id == project.id, Job.kind == kind, Job.state.in_(_ACTIVE))
    same = next((job for job in db.scalars(active) if job.arguments == arguments), None)
    return same or jobs.enqueue(db, kind, project.id, quick=True, **arguments)


def _since(seen: int, tallied: Mapping[int, Tally], concepts: Iterable[Concept]) -> list[Vote]:
    return [vote for concept in concepts for vote in tallied[concept.id].said if vote.rating_id > seen]


def make_way(db: Session, project: Project, mask_set: MaskSet, made: Sequence[Concept], seen: int) -> None:
    """Retires the sources of what a job has made, unless they or their answers have moved on meanwhile.

    `seen` is the last rating that was known to the person who chose which answers a merge overrules.
    """
    extraction = service.lock_review(db, project)
    if extraction.id != mask_set.extraction_id:
        raise Conflict("Other concepts have come under review in the meantime.")
    sources = [db.get_one(Concept, concept_id) for concept_id in mask_set.sources]
    lineage.require_active(db, extraction, sources)
    tallied = tallies(db, sources)
    if _since(seen, tallied, sources) if mask_set.overruled else differ([tallied[c.id] for c in sources]):
        raise Conflict("Somebody has answered these concepts in the meantime. Merge them again.")
    for source in sources:
        source.retired = True
    if name := next((c.name for c in sources if c.name and c.id not in mask_set.overruled), None):
        for part, concept in enumerate(made, 1):
            concept.name = f"{name}, part {part}" if len(made) > 1 else name


def undo(db: Session, viewer: Viewer, concept: Concept, seen: int | None) -> list[int]:
    """Retires what one split, merge or search made, and brings back what it was made from."""
    if concept.found:
        raise Conflict("Only a concept that was split off, merged or pointed at can be taken back.")
    lineage.require_active(db, service.lock_review(db, viewer.project), [concept])
    made = _made_with(db, concept)
    if half := next((half for half in made if half.retired), None):
        raise Conflict(f"{lineage.fate(db, half)}. It is the other half of this split, so undo that first.")
    lost = [vote for vote in _since(0, tallies(db, made), made) if not vote.inherited]
    if _unconfirmed(lost, seen):
        raise Question(
            f"What {_people(viewer, lost)} said of {lineage.numbered(made)} will stop counting. "
            "You can bring it back from the last step of the review.",
            service.last_rating(db, concept.project_id),
            [Option(label="Take it back anyway")],
        )
    concept.mask_set.undone_after = service.last_rating(db, concept.project_id)
    return _exchange(made, lineage.sources_of(db, concept))


def restore(db: Session, viewer: Viewer, concept: Concept, seen: int | None) -> list[int]:
    """Brings back what `undo` retired, with its answers."""
    extraction = service.lock_review(db, viewer.project)
    made, sources = _made_with(db, concept), lineage.sources_of(db, concept)
    if concept.mask_set.undone_after is None or concept.extraction_id != extraction.id:
        raise Conflict(f"Concept {concept.number} is not among those that can be brought back.")
    lineage.require_active(db, extraction, sources)
    tallied = tallies(db, made + sources)
    kept = set.intersection(*({vote.rating_id for vote in tallied[each.id].said} for each in made))
    lost = _since(concept.mask_set.undone_after, tallied, sources)
    lost += [
        vote for vote in _since(0, tallied, sources) if flags(vote.answer) and vote.rating_id not in kept
    ]
    if _unconfirmed(lost, seen):
        raise Question(
            f"The answers that come back may replace what {_people(viewer, lost)} said "
            f"of {lineage.numbered(sources)}.",
            service.last_rating(db, concept.project_id),
            [Option(label="Bring it back anyway")],
        )
    concept.mask_set.undone_after = None
    return _exchange(sources, made)


def _made_with(db: Session, concept: Concept) -> list[Concept]:
    together = select(Concept).where(Concept.mask_set_id == concept.mask_set_id)
    return list(db.scalars(together.order_by(Concept.id)))


def _unconfirmed(lost: Iterable[Vote], seen: int | None) -> bool:
    return any(vote.rating_id > (seen or 0) for vote in lost)


def _people(viewer: Viewer, votes: Iterable[Vote]) -> str:
    """Who, but not what they said: the review may be blind."""
    return joined(sorted({"you" if vote.user_id == viewer.user.id else vote.who for vote in votes}))


def _exchange(leaving: Iterable[Concept], coming: Sequence[Concept]) -> list[int]:
    for concept in leaving:
        concept.retired = True
    for concept in coming:
        concept.retired = False
    return [concept.id for concept in coming]


def taken_back(db: Session, extraction: Extraction) -> list[list[Concept]]:
    """What can be brought back: the concepts of each split, merge or pointing together."""
    undone = select(Concept).join(MaskSet).where(MaskSet.undone_after.is_not(None))
    concepts = db.scalars(undone.where(Concept.extraction_id == extraction.id).order_by(Concept.id))
    groups = [list(group) for _, group in groupby(concepts, lambda concept: concept.mask_set_id)]
    return [made for made in groups if not any(source.retired for source in lineage.sources_of(db, made[0]))]


def made_by(db: Session, project: Project, job_id: int) -> Made:
    """Reviewers may not read a job's result in general, but these hold only ids."""
    job = db.get(Job, job_id)
    if (
        job is None
        or job.project_id != project.id
        or job.kind not in ("split", "merge", "point", "outline", "keep")
    ):
        raise NotFound("This project has no such split, merge or search.")
    if job.result is None:
        raise Conflict("That job has not finished.")
    return Made.model_validate(job.result)


def free_numbers(db: Session, extraction: Extraction, count: int) -> Sequence[int]:
    """Numbers go on from the project's last, so that a script cannot rate a new concept by an old one's."""
    numbers = select(Concept.number).where(Concept.project_id == extraction.project_id)
    last = db.scalar(numbers.order_by(Concept.id.desc()).limit(1)) or 0
    taken = set(db.scalars(numbers.where(Concept.extraction_id == extraction.id)))
    if not taken and last + count > MAX_NUMBER:
        last = 0
    following = [(last + step) % MAX_NUMBER + 1 for step in range(MAX_NUMBER)]
    free = [number for number in following if number not in taken]
    if len(free) < count:
        raise Conflict(f"An extraction can hold {MAX_NUMBER} concepts, retired ones included. Extract again.")
    return free[:count]
