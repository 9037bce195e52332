"""The ways in and out: the only pages that open without signing in."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy.orm import Session

from conceptloop.app.accounts import access, invitations, sign_in, tokens
from conceptloop.app.accounts.access import Visitor
from conceptloop.app.accounts.records import User
from conceptloop.app.errors import NotFound
from conceptloop.app.projects.records import Project
from conceptloop.app.web import Db, redirect, render

router = APIRouter()

Text = Annotated[str, Form()]
Landing = Annotated[str, Query(alias="next")]


def _local(path: str) -> str:
    """Only a plain path of ours, so that a link cannot send someone on to another site."""
    return path if re.fullmatch(r"(/[\w.-]+)+", path, re.ASCII) else "/"


def _enter(db: Session, request: Request, user: User, landing: str) -> Response:
    response = redirect(_local(landing))
    access.start_session(db, request, response, user)
    return response


def _sign_in_form(request: Request, landing: str, dead_link: NotFound | None = None) -> Response:
    status = 404 if dead_link else 200
    return render(
        request, "accounts/sign_in.html", status_code=status, landing=_local(landing), dead_link=dead_link
    )


@router.get("/sign-in")
def sign_in_page(request: Request, user: Visitor, landing: Landing = "/") -> Response:
    return redirect(_local(landing)) if user else _sign_in_form(request, landing)


@router.post("/sign-in")
def sign_in_by_password(
    request: Request, db: Db, name: Text = "", password: Text = "", landing: Landing = "/"
) -> Response:
    user = sign_in.check_password(db, name, password, access.address_of(request))
    return _enter(db, request, user, landing)


@router.get("/sign-in/{secret}")
def sign_in_by_link(secret: str, request: Request, db: Db, user: Visitor, landing: Landing = "/") -> Response:
    try:
        return _enter(db, request, tokens.redeem(db, secret, "sign-in"), landing)
    except NotFound as refusal:
        return redirect(_local(landing)) if user else _sign_in_form(request, landing, refusal)


@router.post("/sign-out")
def sign_out(request: Request, db: Db, landing: Landing = "/sign-in") -> Response:
    tokens.revoke(db, request.cookies.get(access.COOKIE, ""))
    response = redirect(_local(landing))
    response.delete_cookie(access.COOKIE)
    response.headers["Clear-Site-Data"] = '"cache"'  # tablets are shared, and pictures are cached for good
    return response


@router.get("/join/{secret}")
def invitation_page(secret: str, request: Request, db: Db, user: Visitor) -> Response:
    """Uses nothing up, because chat programs open links to preview them."""
    try:
        invitation = invitations.find(db, secret)
    except NotFound as refusal:  # people come back through the link that they were sent
        return redirect("/") if user else _sign_in_form(request, "/", refusal)
    return render(
        request,
        "accounts/join.html",
        role=invitation.role,
        inviter=db.get_one(User, invitation.inviter_id),
        project_name=invitation.project_id and db.get_one(Project, invitation.project_id).name,
    )


@router.post("/join/{secret}")
def join(
    secret: str, request: Request, db: Db, user: Visitor, name: Text = "", password: Text = ""
) -> Response:
    invitation = invitations.find(db, secret)
    landing = f"/projects/{invitation.project_id}" if invitation.project_id else "/"
    if user:
        invitations.accept(db, invitation, user)
        return redirect(landing)
    return _enter(db, request, invitations.sign_up(db, invitation, name, password), landing)


@router.get("/reset/{secret}")
def reset_page(secret: str, request: Request, db: Db, _: Visitor) -> Response:
    owner = tokens.holder(db, secret, "reset")
    if owner is None:
        return _sign_in_form(request, "/", NotFound(tokens.SPENT))
    return render(request, "accounts/reset.html", owner=owner)


@router.post("/reset/{secret}")
def reset_password(secret: str, request: Request, db: Db, password: Text = "") -> Response:
    user = tokens.redeem(db, secret, "reset")
    sign_in.set_password(db, user, password)
    return _enter(db, request, user, "/")
