"""The fabrics and their controller, for `mn --custom`. docs/mininet.md has the commands."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import mininet.node

from topologies import FABRICS, Dci, Fabric, cables

_UNSHAPED_BPS = 1.0  # stock Mininet links ignore the rates
_built: list[Fabric] = []


def _build(fabric: str, sites: int = 1, circuits: int = 1, **options: Any) -> Fabric:
    """A row of like sites. `options` are fields of the fabric's class."""
    names = [f"site{index}" for index in range(sites)]
    options = {"servers": 2, "gpus": 2, "nic_bps": _UNSHAPED_BPS} | options
    if isinstance(file := options.get("links"), str):
        rows = cables.rows(Path(file).read_text("utf-8-sig"))
        listed = (cables.Link(row.one, row.other, None, int(row.parallel or 1)) for row in rows)
        options["links"] = cables.CableList(listed)
    if isinstance(borders := options.get("border_switches"), str):
        options["border_switches"] = tuple(borders.split("+"))
    dcis = [
        Dci(name=f"dci{index}", between=ends, rate_bps=_UNSHAPED_BPS, circuits=circuits)
        for index, ends in enumerate(itertools.pairwise(names))
    ]
    each = [FABRICS[fabric](name=name, **options) for name in names]
    each[0].check()
    _built.append(Fabric(each, dcis))
    if description := os.environ.get("FABRICLAB_NETWORK"):
        Path(description).write_text(json.dumps(_built[-1].wiring()))
    return _built[-1]


class FabricController(mininet.node.RemoteController):  # type: ignore[misc]
    """A Mininet controller that runs the app of `controllers` on loopback for the latest fabric."""

    def __init__(self, name: str, port: int = 6653) -> None:
        super().__init__(name, ip="127.0.0.1", port=port)
        self._app: subprocess.Popen[str] | None = None

    def checkListening(self) -> None:
        """Skip Mininet's check for a listening controller, since none listens before `start`."""

    def start(self) -> None:
        self._description = tempfile.NamedTemporaryFile("w", suffix=".json")  # noqa: SIM115
        json.dump(_built[-1].wiring(), self._description.file)
        self._description.flush()
        self._app = subprocess.Popen(
            [sys.executable, "-m", "controllers.launch", str(self.port)],
            env=os.environ | {"FABRICLAB_NETWORK": self._description.name},
            text=True,
        )

    def stop(self) -> None:
        if self._app:
            self._app.kill()
            self._app.wait()
            self._description.close()


topos = {name: partial(_build, name) for name in FABRICS}
controllers = {"fabric": FabricController}
