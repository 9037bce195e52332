"""Passwords, the limit on guessing them, and the links that stand in for them."""

from datetime import timedelta
from functools import cache
from urllib.parse import urlencode

from pwdlib import PasswordHash
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from conceptloop.app.accounts import service, tokens
from conceptloop.app.accounts.records import SignInAttempt, User
from conceptloop.app.database import now
from conceptloop.app.errors import Forbidden, Refusal, TooManyAttempts

SHORTEST_PASSWORD, LONGEST_PASSWORD = 10, 200
WINDOW_MINUTES = 15
ATTEMPTS_PER_NAME = 10
ATTEMPTS_PER_ADDRESS = 50  # a whole plant may share one address

_hasher = PasswordHash.recommended()


def set_password(db: Session, user: User, password: str, *, field: str = "password") -> None:
    """Also signs the user out everywhere."""
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise Refusal(f"A password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters.", field=field)
    user.password_hash = _hasher.hash(password)
    tokens.revoke_all(db, user, "session", "sign-in", "reset")
    _forget_attempts(db, user.name)


def change_password(db: Session, user: User, current: str, new: str, address: str) -> None:
    if user.password_hash:
        check_password(db, user.name, current, address, field="current")
    set_password(db, user, new, field="new")


def check_password(db: Session, name: str, password: str, address: str, *, field: str = "password") -> User:
    """Commits `db`, since a wrong guess must count although its request fails."""
    _count_attempt(db, name, address)
    user = service.find_user(db, name)
    # An unknown name costs the same time as a known one, so that names cannot be probed.
    right = _hasher.verify(password, (user and user.password_hash) or _decoy())
    if not (right and user and user.active):
        raise Forbidden("That name and password do not match.", field=field)
    _forget_attempts(db, name)
    return user


@cache
def _decoy() -> str:
    return _hasher.hash(tokens.new_secret())


def _login_digest(name: str) -> str:
    return tokens.digest(service.login_of(name))


def _count_attempt(db: Session, name: str, address: str) -> None:
    """Written before it is counted, so that guesses sent all at once cannot slip under the limit."""
    old = SignInAttempt.created_at < now() - timedelta(minutes=WINDOW_MINUTES)
    db.execute(delete(SignInAttempt).where(old))
    attempt = SignInAttempt(login_digest=_login_digest(name), address=address)
    db.add(attempt)
    db.commit()
    attempts = select(func.count()).select_from(SignInAttempt)
    by_name = db.execute(attempts.filter_by(login_digest=attempt.login_digest)).scalar_one()
    by_address = db.execute(attempts.filter_by(address=address)).scalar_one()
    if by_name > ATTEMPTS_PER_NAME or by_address > ATTEMPTS_PER_ADDRESS:
        db.delete(attempt)  # it tested no password, so it does not prolong the wait
        db.commit()
        raise TooManyAttempts(f"Too many wrong passwords. Wait {WINDOW_MINUTES} minutes, then try again.")


def _forget_attempts(db: Session, name: str) -> None:
    db.execute(delete(SignInAttempt).where(SignInAttempt.login_digest == _login_digest(name)))


def link(db: Session, user: User, address: str, landing: str = "/") -> str:
    """Signs the user in once, with no password."""
    query = "" if landing == "/" else "?" + urlencode({"next": landing}, safe="/")
    return f"{address}/sign-in/{tokens.issue(db, user, 'sign-in', tokens.LINK_LIFE)}{query}"


def reset_link(db: Session, user: User, address: str) -> str:
    """Lets the user choose a new password."""
    if not user.active:
        raise Refusal(f"The account of {user.name} is switched off. Switch it on first.")
    tokens.revoke_all(db, user, "reset")
    return f"{address}/reset/{tokens.issue(db, user, 'reset', tokens.LINK_LIFE)}"
