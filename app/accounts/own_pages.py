"""The Account page: one's own name, password and API tokens."""

from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy.orm import Session

from conceptloop.app.accounts import access, schemas, service, sign_in, tokens
from conceptloop.app.accounts.access import CurrentUser
from conceptloop.app.accounts.records import User
from conceptloop.app.error_pages import render_form
from conceptloop.app.errors import Refusal
from conceptloop.app.web import Db, redirect

router = APIRouter(prefix="/account")


def _page(
    request: Request, db: Session, user: User, refusal: Refusal | None = None, **context: Any
) -> Response:
    context |= {"has_password": bool(user.password_hash), "tokens": tokens.api_tokens(db, user)}
    return render_form(request, "accounts/account.html", refusal, **context)


@router.get("")
def account(request: Request, db: Db, user: CurrentUser, saved: str = "") -> Response:
    return _page(request, db, user, saved=saved)


@router.post("/name")
def change_name(
    request: Request, change: Annotated[schemas.NameChange, Form()], db: Db, user: CurrentUser
) -> Response:
    try:
        service.rename(db, user, change.name)
    except Refusal as refusal:
        return _page(request, db, user, refusal)
    return redirect("/account?saved=name")


@router.post("/password")
def change_password(
    request: Request, change: Annotated[schemas.PasswordChange, Form()], db: Db, user: CurrentUser
) -> Response:
    try:
        sign_in.change_password(db, user, change.current, change.new, access.address_of(request))
    except Refusal as refusal:
        return _page(request, db, user, refusal)
    response = redirect("/account?saved=password")
    access.start_session(db, request, response, user)
    return response


@router.post("/tokens")
def create_token(
    request: Request, new: Annotated[schemas.NewToken, Form()], db: Db, user: CurrentUser
) -> Response:
    return _page(
        request, db, user, new_token=tokens.issue(db, user, "api", timedelta(days=new.days), new.name)
    )


@router.post("/tokens/{token_id}/revoke")
def revoke_token(token_id: int, db: Db, user: CurrentUser) -> Response:
    tokens.revoke_api_token(db, user, token_id)
    return redirect("/account")
