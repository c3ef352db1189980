"""Telling feedline's own functions from those of users."""


def is_built_in(function: object) -> bool:
    """A preprocessor or a lookup says so. It reads text as bytes, and its results need no check.

    A user's subclass does not inherit this, since it may look at the columns itself.
    """
    return vars(type(function)).get("is_built_in") is True
