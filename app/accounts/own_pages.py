"""The Account page: one's own name, password and API tokens."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from conceptloop.app.accounts import access, schemas, service, sign_in, tokens
from conceptloop.app.accounts.access import CurrentUser
from conceptloop.app.accounts.handover import hand_over, show_once
from conceptloop.app.web import Db, redirect, render

router = APIRouter(prefix="/account")


@router.get("")
def account(request: Request, db: Db, user: CurrentUser, saved: str = "") -> Response:
    def page(secret: str) -> Response:
        return render(
            request,
            "accounts/account.html",
            saved=saved,
            tokens=tokens.api_tokens(db, user),
            new_token=secret if tokens.holder(db, secret, "api") is user else None,
        )

    return show_once(request, page)


@router.post("/name")
def change_name(change: Annotated[schemas.NameChange, Form()], db: Db, user: CurrentUser) -> Response:
    service.rename(db, user, change.name)
    return redirect("/account?saved=name")


@router.post("/password")
def change_password(
    request: Request, change: Annotated[schemas.PasswordChange, Form()], db: Db, user: CurrentUser
) -> Response:
    sign_in.change_password(db, user, change.current, change.new, access.address_of(request))
    response = redirect("/account?saved=password")
    access.start_session(db, request, response, user)
    return response


@router.post("/tokens")
def create_token(
    request: Request, new: Annotated[schemas.NewToken, Form()], db: Db, user: CurrentUser
) -> Response:
    return hand_over(request, "/account", tokens.issue(db, user, "api", timedelta(days=new.days), new.name))


@router.post("/tokens/{token_id}/revoke")
def revoke_token(token_id: int, db: Db, user: CurrentUser) -> Response:
    tokens.revoke_api_token(db, user, token_id)
    return redirect("/account")
