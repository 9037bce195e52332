"""Users and their memberships."""

import unicodedata

from sqlalchemy import delete, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session

from conceptloop.app.accounts import tokens
from conceptloop.app.accounts.records import Invitation, Membership, ProjectRole, Role, User
from conceptloop.app.database import lock
from conceptloop.app.errors import Conflict, NotFound, Refusal
from conceptloop.app.projects.records import Project

LONGEST_NAME = 80
FIRST_NAME = "admin"


def login_of(name: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def find_user(db: Session, name: str) -> User | None:
    return db.scalar(select(User).where(User.login == login_of(name)))


def named_user(db: Session, name: str) -> User:
    user = find_user(db, name)
    if user is None or not user.active:
        raise NotFound(f"Nobody called {name} has an account that is switched on.", field="name")
    return user


def get_user(db: Session, user_id: int) -> User:
    user = db.get(User, user_id)
    if user is None:
        raise NotFound("There is no such person.")
    return user


def all_users(db: Session) -> list[User]:
    return list(db.scalars(select(User).order_by(User.login)))


def rename(db: Session, user: User, name: str) -> None:
    name = " ".join(name.split())
    if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise Refusal(f"A name needs 1 to {LONGEST_NAME} printable characters.", field="name")
    if find_user(db, name) not in (None, user):
        raise Conflict(f"Someone here is already called {name}. Add a surname or an initial.", field="name")
    user.name, user.login = name, login_of(name)


def create_user(db: Session, name: str, role: Role) -> User:
    user = User(role=role)
    rename(db, user, name)
    db.add(user)
    db.flush()
    return user


def _administrators(db: Session) -> list[User]:
    return list(db.scalars(select(User).where(User.role == "administrator", User.active).order_by(User.id)))


def local_user(db: Session) -> User:
    """Whoever can run commands here can read the database, so they act as the first administrator."""
    if not _administrators(db):
        # Two first starts may race, and both must end up with the same user.
        insert = (postgresql if db.get_bind().dialect.name == "postgresql" else sqlite).insert
        first = insert(User).values(name=FIRST_NAME, login=FIRST_NAME, role="administrator")
        db.execute(first.on_conflict_do_nothing())
    return _administrators(db)[0]


def change_user(db: Session, user: User, *, role: Role, active: bool) -> None:
    if user.is_administrator and not (role == "administrator" and active):
        for administrator in _administrators(db):  # or two of them could remove each other at once
            lock(db, administrator)
        if _administrators(db) == [user]:
            raise Conflict("This is the only administrator. Make someone else one first.")
    if not active:
        tokens.revoke_all(db, user, "session", "api", "sign-in", "reset")
    if not active or role != user.role:
        db.execute(delete(Invitation).where(Invitation.inviter_id == user.id))
    user.role, user.active = role, active


def membership(db: Session, project_id: int, user_id: int) -> Membership | None:
    return db.scalar(select(Membership).filter_by(project_id=project_id, user_id=user_id))


def role_in(db: Session, user: User, project_id: int) -> ProjectRole | None:
    if user.is_administrator:
        return "engineer"
    member = membership(db, project_id, user.id)
    return member.role if member else None


def is_engineer(db: Session, user: User, project: Project) -> bool:
    return role_in(db, user, project.id) == "engineer"


def members(db: Session, project: Project) -> list[Membership]:
    found = db.scalars(select(Membership).where(Membership.project_id == project.id))
    return sorted(found, key=lambda member: member.user.login)


def add_member(db: Session, project: Project, user: User, role: ProjectRole) -> Membership:
    """Also changes the role of someone who is a member already."""
    member = membership(db, project.id, user.id) or Membership(project_id=project.id, user=user)
    if member.role == "engineer" and role != "engineer":
        _step_down(db, project, user)
    member.role = role
    db.add(member)
    db.flush()
    return member


def remove_member(db: Session, project: Project, user: User) -> None:
    """Their answers stay, and still count."""
    member = membership(db, project.id, user.id)
    if member is None:
        raise NotFound("That person is not in this project.")
    _step_down(db, project, user)
    db.delete(member)


def _step_down(db: Session, project: Project, user: User) -> None:
    """Withdraw their open invitations, with which they could let themselves back in."""
    db.execute(delete(Invitation).filter_by(project_id=project.id, inviter_id=user.id))


def projects_of(db: Session, user: User) -> list[Project]:
    """Newest first. An administrator sees them all."""
    projects = select(Project).order_by(Project.id.desc())
    if not user.is_administrator:
        projects = projects.join(Membership).where(Membership.user_id == user.id)
    return list(db.scalars(projects))
