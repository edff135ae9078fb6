"""The permutation's fabric and our controller, built by Mininet's own classes for comparison.

`benchmarks.peers` runs `start` inside the guest, in place of the lab.
"""

import json
import os
import resource
from functools import partial
from pathlib import Path

from mininet.link import TCLink
from mininet.net import Mininet
from mininet.node import OVSSwitch

from testbed.contract import records
from testbed.lab.main import reporting
from testbed.lab.services import OpenVSwitch
from testbed.linux import virtual_time
from topologies import custom


def start(directory: Path, scratch: Path) -> None:
    """Build the fabric of site.json, and report progress once every switch has connected."""
    virtual_time.pay_for_polling()
    with reporting(directory) as progress:
        ovs = OpenVSwitch(scratch, directory / records.LOGS)
        ovs.vsctl(["clear", "Open_vSwitch", ".", "other_config"])
        os.environ |= ovs.variables
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))  # Mininet raises it as it needs
        site = json.loads((directory / "site.json").read_text())
        network = Mininet(
            custom.topos["flat"](gpus=1, **site),
            switch=partial(OVSSwitch, batch=True),
            link=partial(TCLink, bw=1000, delay="32us"),
            controller=custom.FabricController,
        )
        network.start()
        if network.waitConnected(timeout=60):
            progress(records.TRAFFIC_STAGE, 0)
