"""Progress when standard error is no terminal."""

import pytest

from testbed.cli import console
from testbed.support.progress import time_to_go


@pytest.mark.parametrize(
    ("elapsed_s", "fraction", "words"),
    [(10, 0.25, "about 30 s to go"), (60, 0.1, "about 9 min to go"), (5, 0, ""), (5, None, "")],
)
def test_the_time_to_go_follows_the_pace_so_far(elapsed_s, fraction, words):
    assert time_to_go(elapsed_s, fraction) == words


def test_a_pipe_gets_the_time_to_go_less_and_less_often(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr(console.time, "monotonic", lambda: clock[0])
    with console.progress() as progress:
        for clock[0] in range(50):
            progress("Sending", clock[0] / 50)
    assert capsys.readouterr().err.splitlines() == [
        "Sending...",
        "Sending: 10%, about 45 s to go",
        "Sending: 20%, about 40 s to go",
        "Sending: 40%, about 30 s to go",
        "Sending: 80%, about 10 s to go",
    ]
