"""Links that let one person in. They expire, and can be revoked until they are used."""

from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts import service, sign_in, tokens
from conceptloop.app.accounts.records import Invitation, Role, User
from conceptloop.app.accounts.schemas import IssuedInvitation, NewInvitation, NewProjectInvitation
from conceptloop.app.database import now
from conceptloop.app.errors import NotFound
from conceptloop.app.projects.records import Project

_GONE = "This invitation has been used, has expired or was withdrawn. Ask for a new link."
_RANK: list[Role] = ["reviewer", "engineer", "administrator"]


def invite(
    db: Session,
    inviter: User,
    project: Project | None,
    new: NewInvitation | NewProjectInvitation,
    address: str,
) -> IssuedInvitation:
    secret = tokens.new_secret()
    invitation = Invitation(
        project_id=project.id if project else None,
        inviter_id=inviter.id,
        role=new.role,
        note=new.note,
        digest=tokens.digest(secret),
        expires_at=now() + timedelta(days=new.days),
    )
    db.add(invitation)
    db.flush()
    return IssuedInvitation(
        id=invitation.id, url=f"{address}/join/{secret}", expires_at=invitation.expires_at
    )


def open_invitations(db: Session, project: Project | None) -> list[Invitation]:
    ours = select(Invitation).filter_by(project_id=project.id if project else None)
    return list(db.scalars(ours.where(Invitation.expires_at > now()).order_by(Invitation.id)))


def revoke(db: Session, project: Project | None, invitation_id: int) -> None:
    ours = delete(Invitation).filter_by(id=invitation_id, project_id=project.id if project else None)
    if db.scalar(ours.returning(Invitation.id)) is None:
        raise NotFound("There is no such invitation. It may have been used.")


def find(db: Session, secret: str) -> Invitation:
    matches = (Invitation.digest == tokens.digest(secret), Invitation.expires_at > now())
    invitation = db.scalar(select(Invitation).where(*matches))
    if invitation is None:
        raise NotFound(_GONE)
    return invitation


def sign_up(db: Session, invitation: Invitation, name: str, password: str) -> User:
    # The account starts with no rights, so that a project's engineer can give away only that project.
    user = service.create_user(db, name, "reviewer")
    sign_in.set_password(db, user, password)
    accept(db, invitation, user)
    return user


def accept(db: Session, invitation: Invitation, user: User) -> None:
    """Never takes a right away from someone who has it already."""
    if db.scalar(delete(Invitation).filter_by(id=invitation.id).returning(Invitation.id)) is None:
        raise NotFound(_GONE)
    if invitation.project_id is None:
        user.role = max(user.role, invitation.role, key=_RANK.index)
    elif invitation.role == "engineer":
        service.add_member(db, db.get_one(Project, invitation.project_id), user, "engineer")
    elif service.membership(db, invitation.project_id, user.id) is None:
        service.add_member(db, db.get_one(Project, invitation.project_id), user, "reviewer")
