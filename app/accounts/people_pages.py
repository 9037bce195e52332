"""Who is in a project, for its engineers, and who is on the server, for administrators."""

from typing import Annotated, Any
from urllib.parse import urlsplit

import segno
from fastapi import APIRouter, Form, Request, Response
from sqlalchemy.orm import Session

from conceptloop.app.accounts import access, invitations, schemas, service, sign_in
from conceptloop.app.accounts.access import Administrator, CurrentUser, EngineerProject
from conceptloop.app.error_pages import render_form
from conceptloop.app.errors import Refusal
from conceptloop.app.projects.records import Project
from conceptloop.app.web import Db, redirect

router = APIRouter()


def _shown(url: str, title: str) -> dict[str, Any]:
    """A link as the page shows it, with a code that a tablet's camera reads."""
    return {
        "url": url,
        "title": title,
        "qr": segno.make_qr(url).svg_data_uri(scale=4, light="#fff"),
        "local": urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"),
    }


def _invitation_title(note: str) -> str:
    return f"The invitation for {note}" if note else "The invitation"


def _members_page(
    request: Request, db: Session, project: Project, refusal: Refusal | None = None, **context: Any
) -> Response:
    context |= {
        "members": service.members(db, project),
        "invitations": invitations.open_invitations(db, project),
    }
    return render_form(request, "accounts/members.html", refusal, project=project, **context)


@router.get("/projects/{project_id}/people")
def members(request: Request, db: Db, project: EngineerProject) -> Response:
    return _members_page(request, db, project)


@router.post("/projects/{project_id}/people")
def add_member(
    request: Request, new: Annotated[schemas.NewMember, Form()], db: Db, project: EngineerProject
) -> Response:
    try:
        service.add_member(db, project, service.named_user(db, new.name), new.role)
    except Refusal as refusal:
        return _members_page(request, db, project, refusal)
    return redirect(f"/projects/{project.id}/people")


@router.post("/projects/{project_id}/people/{user_id}/remove")
def remove_member(user_id: int, db: Db, project: EngineerProject) -> Response:
    service.remove_member(db, project, service.get_user(db, user_id))
    return redirect(f"/projects/{project.id}/people")


@router.post("/projects/{project_id}/people/invitations")
def invite_to_project(
    request: Request,
    new: Annotated[schemas.NewProjectInvitation, Form()],
    db: Db,
    user: CurrentUser,
    project: EngineerProject,
) -> Response:
    issued = invitations.invite(db, user, project, new, access.public_address(request))
    return _members_page(request, db, project, link=_shown(issued.url, _invitation_title(new.note)))


@router.post("/projects/{project_id}/people/invitations/{invitation_id}/revoke")
def revoke_project_invitation(invitation_id: int, db: Db, project: EngineerProject) -> Response:
    invitations.revoke(db, project, invitation_id)
    return redirect(f"/projects/{project.id}/people")


def _people_page(request: Request, db: Session, refusal: Refusal | None = None, **context: Any) -> Response:
    context |= {"people": service.all_users(db), "invitations": invitations.open_invitations(db, None)}
    return render_form(request, "accounts/people.html", refusal, **context)


@router.get("/people")
def people(request: Request, db: Db, _: Administrator) -> Response:
    return _people_page(request, db)


@router.post("/people/invitations")
def invite(
    request: Request, new: Annotated[schemas.NewInvitation, Form()], db: Db, user: Administrator
) -> Response:
    issued = invitations.invite(db, user, None, new, access.public_address(request))
    return _people_page(request, db, link=_shown(issued.url, _invitation_title(new.note)))


@router.post("/people/invitations/{invitation_id}/revoke")
def revoke_invitation(invitation_id: int, db: Db, _: Administrator) -> Response:
    invitations.revoke(db, None, invitation_id)
    return redirect("/people")


@router.post("/people/{user_id}")
def change_person(
    user_id: int, request: Request, change: Annotated[schemas.PersonChange, Form()], db: Db, _: Administrator
) -> Response:
    try:
        service.change_user(db, service.get_user(db, user_id), role=change.role, active=change.active)
    except Refusal as refusal:
        return _people_page(request, db, refusal)
    return redirect("/people")


@router.post("/people/{user_id}/reset")
def create_reset_link(user_id: int, request: Request, db: Db, _: Administrator) -> Response:
    person = service.get_user(db, user_id)
    url = sign_in.reset_link(db, person, access.public_address(request))
    return _people_page(request, db, link=_shown(url, f"The link for a new password for {person.name}"))
