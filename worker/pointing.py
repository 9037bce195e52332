"""What the jobs that make a concept of a search, or of brought masks, share."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import User
from conceptloop.app.projects.records import Project
from conceptloop.app.review.ratings import rate
from conceptloop.app.review.records import Concept
from conceptloop.app.review.schemas import NewRating

_OUTSIDE = "Everything but the subject"


def name_and_flag(db: Session, concepts: Sequence[Concept], name: str, flagged_by: int | None) -> None:
    (concept,) = concepts
    concept.name = concept.carried_name = name or (_OUTSIDE if concept.mask_set.origin == "outside" else "")
    db.flush()
    if flagged_by is not None:
        project, user = db.get_one(Project, concept.project_id), db.get_one(User, flagged_by)
        rate(db, project, concept, user, NewRating(answer=0))
