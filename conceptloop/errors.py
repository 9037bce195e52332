"""The root of every error whose message is meant for the user."""


class Refusal(Exception):
    """The request cannot be carried out. The message says why, in plain words, and what to do."""
