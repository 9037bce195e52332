"""Sessions, API tokens and one-time links: random secrets, stored as hashes."""

import hashlib
import secrets
from datetime import timedelta

from sqlalchemy import ColumnElement, delete, or_, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts.records import Purpose, Token, User
from conceptloop.app.database import now
from conceptloop.app.errors import NotFound

LINK_LIFE = timedelta(days=1)
SPENT = "This link has been used or has expired. Ask for a new one."


def new_secret() -> str:
    return f"cl_{secrets.token_urlsafe(32)}"  # app/logs.py knows a secret by this prefix


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(db: Session, user: User, purpose: Purpose, life: timedelta | None, name: str = "") -> str:
    db.execute(delete(Token).where(Token.user_id == user.id, Token.expires_at < now()))
    secret = new_secret()
    expires_at = now() + life if life else None
    db.add(Token(user_id=user.id, purpose=purpose, digest=digest(secret), name=name, expires_at=expires_at))
    db.flush()
    return secret


def _unexpired() -> ColumnElement[bool]:
    return or_(Token.expires_at.is_(None), Token.expires_at > now())


def holder(db: Session, secret: str, purpose: Purpose) -> User | None:
    matches = (Token.digest == digest(secret), Token.purpose == purpose, _unexpired())
    return db.scalar(select(User).join(Token).where(*matches, User.active))


def revoke(db: Session, secret: str) -> bool:
    return db.scalar(delete(Token).where(Token.digest == digest(secret)).returning(Token.id)) is not None


def redeem(db: Session, secret: str, purpose: Purpose) -> User:
    """Use up a one-time link."""
    user = holder(db, secret, purpose)
    if user is None or not revoke(db, secret):
        raise NotFound(SPENT)
    return user


def revoke_all(db: Session, user: User, *purposes: Purpose) -> None:
    db.execute(delete(Token).where(Token.user_id == user.id, Token.purpose.in_(purposes)))


def api_tokens(db: Session, user: User) -> list[Token]:
    own = select(Token).where(Token.user_id == user.id, Token.purpose == "api", _unexpired())
    return list(db.scalars(own.order_by(Token.id)))


def revoke_api_token(db: Session, user: User, token_id: int) -> None:
    token = db.get(Token, token_id)
    if token is None or token.user_id != user.id or token.purpose != "api":
        raise NotFound("You have no such token.")
    db.delete(token)
