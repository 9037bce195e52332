"""The root of every error whose message is meant for the user."""


class Refusal(Exception):
    """The request cannot be carried out. The message says why, in plain words, and what to do."""

    def __init__(self, message: str = "", *, field: str | None = None) -> None:
        """`field` names the value at fault, so that a form can show the message beside it."""
        super().__init__(message)
        self.field = field
