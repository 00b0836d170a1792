"""The one error that a user is meant to read."""


class InputError(ValueError):
    """Something the user gave us cannot be used. The message names the cause; commands exit with status 2."""
