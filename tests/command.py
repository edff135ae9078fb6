"""The command, called in this process."""

import contextlib
import io
import sys
from unittest import mock

import pytest

from testbed.cli.main import main


def fabriclab(*arguments, status=0):
    """Returns stdout, or stderr if it is meant to fail."""
    with (
        mock.patch.object(sys, "argv", ["fabriclab", *map(str, arguments)]),
        mock.patch("signal.signal"),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as exit,
    ):
        main()
    assert exit.value.code == status, errors.getvalue()
    return (errors if status else output).getvalue()
