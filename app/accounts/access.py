"""Who is asking, and whether they may. Every route names one of these dependencies."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, Request, Response
from fastapi.security import HTTPBearer
from sqlalchemy.orm import Session

from conceptloop.app.accounts import tokens
from conceptloop.app.accounts.records import Role, User
from conceptloop.app.accounts.service import role_in
from conceptloop.app.errors import Forbidden, NotFound, NotSignedIn
from conceptloop.app.projects.records import Project
from conceptloop.app.settings import settings
from conceptloop.app.web import Db

COOKIE = "conceptloop_session"


@dataclass(frozen=True)
class Viewer:
    """What templates know of the user. Unlike the record, it outlasts a rollback, for the error page."""

    id: int
    name: str
    role: Role
    is_administrator: bool
    has_password: bool


def over_tls(request: Request) -> bool:
    """A proxy that ends TLS talks plain HTTP to us, so the public URL also counts."""
    public = urlsplit(settings().public_url or "")
    proxied = public.scheme == "https" and request.headers.get("host") in (public.netloc, public.hostname)
    return proxied or request.scope["scheme"] == "https"


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


def public_address(request: Request) -> str:
    """What links for other people start with."""
    return settings().public_url or str(request.base_url).rstrip("/")


def start_session(db: Session, request: Request, response: Response, user: User) -> None:
    life = timedelta(days=settings().session_days)
    response.set_cookie(
        COOKIE,
        tokens.issue(db, user, "session", life),
        max_age=int(life.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=over_tls(request),
    )


def identify(db: Session, request: Request) -> User:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        user = tokens.holder(db, secret.strip(), "api")
    else:
        user = tokens.holder(db, request.cookies.get(COOKIE, ""), "session")
    if user is None:
        raise NotSignedIn("Sign in first, or send a valid API token.")
    request.state.user = Viewer(
        user.id, user.name, user.role, user.is_administrator, bool(user.password_hash)
    )
    return user


_bearer = HTTPBearer(auto_error=False, description="An API token from the Account page")  # for OpenAPI


def current_user(request: Request, db: Db, _: Annotated[object, Depends(_bearer)]) -> User:
    return identify(db, request)


def visitor(request: Request, db: Db) -> User | None:
    try:
        return identify(db, request)
    except NotSignedIn:
        return None


CurrentUser = Annotated[User, Depends(current_user)]
Visitor = Annotated[User | None, Depends(visitor)]  # for the few pages that open without signing in


async def engineer(user: CurrentUser) -> User:
    if user.role == "reviewer":
        raise Forbidden("Only engineers can do this.")
    return user


async def administrator(user: CurrentUser) -> User:
    if not user.is_administrator:
        raise Forbidden("Only administrators can do this.")
    return user


def reviewer_project(project_id: int, request: Request, db: Db, user: CurrentUser) -> Project:
    project = db.get(Project, project_id)
    role = project and role_in(db, user, project_id)
    if project is None or role is None:  # the same answer for both, so that ids cannot be probed
        raise NotFound("There is no such project, or you are not a member of it.")
    request.state.engineer = role == "engineer"
    return project


Engineer = Annotated[User, Depends(engineer)]
Administrator = Annotated[User, Depends(administrator)]
ReviewerProject = Annotated[Project, Depends(reviewer_project)]


async def engineer_project(request: Request, project: ReviewerProject) -> Project:
    if not request.state.engineer:
        raise Forbidden("Only the project's engineers can do this.")
    return project


EngineerProject = Annotated[Project, Depends(engineer_project)]
