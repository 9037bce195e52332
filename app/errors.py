"""The kinds of refusal. The server maps them to HTTP, and the command line to its exit status."""

import errno

from conceptloop.errors import Refusal

__all__ = [
    "Conflict",
    "DiskFull",
    "Forbidden",
    "NotFound",
    "NotSignedIn",
    "Refusal",
    "TooLarge",
    "TooManyAttempts",
    "Unavailable",
    "explain",
]


class NotSignedIn(Refusal):
    pass


class Forbidden(Refusal):
    pass


class NotFound(Refusal):
    pass


class Conflict(Refusal):
    """The request is well formed, but does not fit the present state."""


class TooLarge(Refusal):
    pass


class TooManyAttempts(Refusal):
    pass


class Unavailable(Refusal):
    """The database or the storage is away. Trying again later may work, and jobs do so by themselves."""


class DiskFull(Refusal):
    def __init__(self, message: str = "The disk is full. Free some space, then try again.") -> None:
        super().__init__(message)


def explain(error: BaseException) -> Refusal | None:
    """The refusal that `error` amounts to, or None if it is a bug."""
    from sqlalchemy import exc  # here, so that `--help` does not wait for it

    if isinstance(error, Refusal):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DiskFull()
    if isinstance(error, exc.DBAPIError):
        # The drivers' own codes: Postgres has a SQLSTATE, SQLite an error name.
        code = getattr(error.orig, "sqlstate", None) or getattr(error.orig, "sqlite_errorname", None)
        if code in ("53100", "SQLITE_FULL"):
            return DiskFull()
        if code == "SQLITE_ERROR":  # a faulty statement, which SQLite also calls operational
            return None
        if isinstance(error, exc.OperationalError) or error.connection_invalidated:
            return Unavailable("The database is not answering. Try again in a moment.")
    return None
