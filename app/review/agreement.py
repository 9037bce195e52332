"""For the engineer: how far the reviewers have got, and where they differ."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import Membership, User
from conceptloop.app.review import service
from conceptloop.app.review.answers import alphas
from conceptloop.app.review.concepts import arrange
from conceptloop.app.review.decisions import decisions
from conceptloop.app.review.records import Extraction
from conceptloop.app.review.schemas import AgreementOut, ReviewerProgress
from conceptloop.app.review.tally import tallies


def agreement(db: Session, extraction: Extraction) -> AgreementOut:
    seen = service.last_rating(db, extraction.project_id)  # first, so that nothing up to it can be missed
    shown, folded = arrange(service.active_concepts(db, extraction))
    tallied = tallies(db, shown + folded)
    place = {concept.id: index for index, concept in enumerate(shown + folded)}
    made = sorted(decisions(db, extraction), key=lambda decision: place.get(decision.concept_id, len(place)))
    current = [decision for decision in made if not decision.earlier]

    people = dict(_invited(db, extraction.project_id))
    people |= {vote.user_id: vote.who for decision in current for vote in decision.votes}
    answered = [vote.user_id for decision in current[: len(shown)] for vote in decision.votes]
    return AgreementOut(
        reviewers=[
            ReviewerProgress(user_id=user_id, name=name, answered=answered.count(user_id), due=len(shown))
            for user_id, name in sorted(people.items(), key=lambda person: person[1].casefold())
        ],
        alpha=alphas([tallied[concept_id].answers for concept_id in place]),
        disputed=[concept_id for concept_id in place if tallied[concept_id].disputed],
        decisions=made,
        seen=seen,
    )


def _invited(db: Session, project_id: int) -> list[tuple[int, str]]:
    """Engineers may answer too, but nobody waits for them."""
    members = select(User.id, User.name).join(Membership, Membership.user_id == User.id)
    reviewers = members.where(Membership.project_id == project_id, Membership.role == "reviewer")
    return [(user_id, name) for user_id, name in db.execute(reviewers)]


def alone(agreed: AgreementOut, user: User) -> bool:
    """A lifted flag is a settlement, and only the agreement page can withdraw one."""
    settled = any(decision.settlement for decision in agreed.decisions if not decision.earlier)
    return not settled and all(reviewer.user_id == user.id for reviewer in agreed.reviewers)
