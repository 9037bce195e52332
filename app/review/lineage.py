"""Which concepts were made from which, and so what has become of one that a stale page still shows."""

from collections.abc import Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.errors import Conflict
from conceptloop.app.review.records import Concept, Extraction
from conceptloop.app.review.sentences import joined


def sources_of(db: Session, concept: Concept) -> list[Concept]:
    return [db.get_one(Concept, source_id) for source_id in concept.mask_set.sources]


def ancestors(db: Session, concept: Concept) -> list[Concept]:
    found: dict[int, Concept] = {}
    waiting = sources_of(db, concept)
    while waiting:
        if (source := waiting.pop()).id not in found:
            found[source.id] = source
            waiting += sources_of(db, source)
    return list(found.values())


def heirs(db: Session, concept: Concept) -> list[Concept]:
    """The active concepts with its pixels: itself, what was made from it, or none if it was taken back."""
    if not concept.retired:
        return [concept]
    later = select(Concept).where(
        Concept.extraction_id == concept.extraction_id, Concept.id > concept.id, ~Concept.retired
    )
    return [heir for heir in db.scalars(later.order_by(Concept.id)) if concept in ancestors(db, heir)]


def only_split(db: Session, concept: Concept, parts: Sequence[Concept]) -> bool:
    """Whether the concept's heirs hold its pixels and no others."""
    steps = [
        step for part in parts for step in (part, *ancestors(db, part)) if concept in ancestors(db, step)
    ]
    return bool(parts) and all(step.mask_set.origin == "split" for step in steps)


def fate(db: Session, concept: Concept) -> str:
    """Of a concept that is no longer under review. By numbers, since a name can give an answer away."""
    made = heirs(db, concept)
    if not concept.retired:
        what = "is no longer under review"
    elif not made:
        what = "has been taken back"
    else:
        what = f"has been {'split' if only_split(db, concept, made) else 'merged'} into {numbered(made)}"
    return f"Concept {concept.number} {what}"


def numbered(concepts: Sequence[Concept]) -> str:
    return f"Concept{'s' * (len(concepts) > 1)} {joined([str(concept.number) for concept in concepts])}"


def require_active(db: Session, extraction: Extraction, concepts: Iterable[Concept]) -> None:
    for concept in concepts:
        if concept.retired or concept.extraction_id != extraction.id:
            raise Conflict(f"{fate(db, concept)}.")
