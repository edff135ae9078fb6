"""The two ways a command can fail. Any package may raise them, and `cli.main` reports them."""


class InputError(Exception):
    """The user's input is wrong, and nothing was started. The command exits with status 2."""


class RunError(Exception):
    """The emulation could not start or could not finish. The command exits with status 1."""
