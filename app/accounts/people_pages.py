"""Who is in a project, for its engineers, and who is on the server, for administrators."""

from typing import Annotated, Any
from urllib.parse import urlsplit

import segno
from fastapi import APIRouter, Form, Request, Response
from sqlalchemy.orm import Session

from conceptloop.app.accounts import access, invitations, schemas, service, sign_in, tokens
from conceptloop.app.accounts.access import Administrator, CurrentUser, EngineerProject
from conceptloop.app.accounts.handover import hand_over, show_once
from conceptloop.app.projects.records import Project
from conceptloop.app.web import Db, redirect, render

router = APIRouter()


def _shown(request: Request, path: str, title: str) -> dict[str, Any]:
    """A link as the page shows it, with a code that a tablet's camera reads."""
    url = access.public_address(request) + path
    return {
        "url": url,
        "title": title,
        "qr": segno.make_qr(url).svg_data_uri(scale=4, light="#fff"),
        "local": urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1"),
    }


def _page(request: Request, db: Session, project: Project | None, template: str, **context: Any) -> Response:
    """With the open invitations, and the link that was just made."""
    waiting = invitations.open_invitations(db, project)

    def page(secret: str) -> Response:
        link = None
        if new := next((each for each in waiting if each.digest == tokens.digest(secret)), None):
            link = _shown(request, f"/join/{secret}", "The invitation" + (new.note and f" for {new.note}"))
        elif person := tokens.holder(db, secret, "reset"):
            link = _shown(request, f"/reset/{secret}", f"The link for a new password for {person.name}")
        return render(request, template, project=project, invitations=waiting, link=link, **context)

    return show_once(request, page)


def _hand_over_link(request: Request, path: str, url: str) -> Response:
    return hand_over(request, path, url.rpartition("/")[2])


@router.get("/projects/{project_id}/people")
def members(request: Request, db: Db, project: EngineerProject) -> Response:
    return _page(request, db, project, "accounts/members.html", members=service.members(db, project))


@router.post("/projects/{project_id}/people")
def add_member(new: Annotated[schemas.NewMember, Form()], db: Db, project: EngineerProject) -> Response:
    service.add_member(db, project, service.named_user(db, new.name), new.role)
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
    return _hand_over_link(request, f"/projects/{project.id}/people", issued.url)


@router.post("/projects/{project_id}/people/invitations/{invitation_id}/revoke")
def revoke_project_invitation(invitation_id: int, db: Db, project: EngineerProject) -> Response:
    invitations.revoke(db, project, invitation_id)
    return redirect(f"/projects/{project.id}/people")


@router.get("/people")
def people(request: Request, db: Db, _: Administrator) -> Response:
    return _page(request, db, None, "accounts/people.html", people=service.all_users(db))


@router.post("/people/invitations")
def invite(
    request: Request, new: Annotated[schemas.NewInvitation, Form()], db: Db, user: Administrator
) -> Response:
    issued = invitations.invite(db, user, None, new, access.public_address(request))
    return _hand_over_link(request, "/people", issued.url)


@router.post("/people/invitations/{invitation_id}/revoke")
def revoke_invitation(invitation_id: int, db: Db, _: Administrator) -> Response:
    invitations.revoke(db, None, invitation_id)
    return redirect("/people")


@router.post("/people/{user_id}")
def change_person(
    user_id: int, change: Annotated[schemas.PersonChange, Form()], db: Db, _: Administrator
) -> Response:
    service.change_user(db, service.get_user(db, user_id), role=change.role, active=change.active)
    return redirect("/people")


@router.post("/people/{user_id}/reset")
def create_reset_link(user_id: int, request: Request, db: Db, _: Administrator) -> Response:
    url = sign_in.reset_link(db, service.get_user(db, user_id), access.public_address(request))
    return _hand_over_link(request, "/people", url)
