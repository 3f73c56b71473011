"""The one error that the command line and the nodes show without a traceback."""


class UserError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""
