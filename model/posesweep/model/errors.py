class InputError(ValueError):
    """A file or setting that the user can fix; the message names it and the cause."""


class NoPersonError(InputError):
    """A picture or a joint file shows nobody."""
