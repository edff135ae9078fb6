"""The fabrics and the controller under stock `mn`, as the docs run them."""

import json
import re
import shlex

import pytest

from testbed.engines import uml
from testbed.support.progress import silent
from tests.scenarios import ROOT

COMMAND = re.search(r"^sudo \S+ (.*) \S+$", (ROOT / "docs/mininet.md").read_text(), re.MULTILINE)[1]


@pytest.fixture
def mn(tmp_path, guest):
    def mn(*arguments, typed=""):
        order = {"arguments": [*shlex.split(COMMAND), *arguments], "input": typed, "cwd": str(ROOT)}
        (tmp_path / "order.json").write_text(json.dumps(order))
        for name in ("work", "logs"):
            (tmp_path / name).mkdir()
        guest("plain_mininet")
        uml.Uml(silent).run(tmp_path, 2**30, silent)
        return (tmp_path / "mn.log").read_text()

    return mn


@pytest.mark.parametrize(
    "topology",
    ["flat,planes=2,leaves=1", "single,gpus=1,sites=2,circuits=2", "flat,servers=4,gpus=1,pods=2"],
)
def test_every_host_reaches_every_other(mn, topology):
    assert "0% dropped (12/12 received)" in mn(topology, "--test", "pingall")


def test_a_graph_is_built_from_a_file_of_cables(mn, tmp_path):
    (file := tmp_path / "cables.csv").write_text("0/*,left\n1/*,right\nleft,right,,2\n")
    assert "0% dropped (12/12 received)" in mn(f"graph,links={file}", "--test", "pingall")


def test_the_controller_routes_around_a_link_that_mininet_takes_down(mn):
    typed = "sh sleep 9\npingall\nlink s1 s3 down\nlink s2 s4 down\nsh sleep 3\npingall\n"
    output = mn("rail,spines=2,sites=2,servers=1", typed=typed)
    assert output.count("0% dropped (12/12 received)") == 2, output
    assert "rerouted around 4 ports" in output
