"""The Ryu app. It installs every rule when a switch connects, and reroutes on port status.

The environment variable FABRICLAB_NETWORK names the network's description (see
`controllers.network`). The app prints `ready` once all switches have confirmed their rules. If
FABRICLAB_NOTIFY names a Unix datagram socket, then after each confirmed reroute the app sends
there the ports that it takes to be down, as JSON.
"""

import functools
import json
import os
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from controllers import openflow, pipeline
from controllers.framework import App, events, handler, openflow13
from controllers.network import End, Network
from controllers.pipeline import Rule

Handler = Callable[[Any, Any], None]


def _on(event: Any) -> Callable[[Handler], Handler]:
    """Register a handler whose failure ends the process. The framework would log it and go on."""

    def register(method: Handler) -> Handler:
        @functools.wraps(method)
        def guarded(self: Any, event: Any) -> None:
            try:
                method(self, event)
            except Exception:
                traceback.print_exc()
                sys.stderr.flush()
                os._exit(1)

        states = [handler.CONFIG_DISPATCHER, handler.MAIN_DISPATCHER]
        registered: Handler = handler.set_ev_cls(event, states)(guarded)
        return registered

    return register


class FabricController(App):  # type: ignore[misc]
    OFP_VERSIONS = (openflow13.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        description = Path(os.environ["FABRICLAB_NETWORK"]).read_text()
        self._network = Network.from_json(json.loads(description))
        self._names = {switch.dpid: name for name, switch in self._network.switches.items()}
        self._rules = pipeline.rules(self._network)
        self._datapaths: dict[str, Any] = {}
        self._barriers: dict[str, int] = {}  # the last one sent to each switch, until it answers
        self._reported_down: set[End] = set()
        self._routed_around: frozenset[End] = frozenset()
        self._announced: frozenset[End] | None = None

    @_on(events.EventOFPSwitchFeatures)
    def install(self, event: Any) -> None:
        name = self._names[event.msg.datapath_id]
        self._datapaths[name] = event.msg.datapath
        self._send(name, self._rules[name], [])

    @_on(events.EventOFPPortStatus)
    def note_port(self, event: Any) -> None:
        message = event.msg
        if not (name := self._names.get(message.datapath.id)):
            return  # the switch has not said who it is yet
        switch, port = self._network.switches[name], message.desc.port_no
        if port not in switch.links and port not in switch.hosts:
            return
        gone = message.reason == openflow13.OFPPR_DELETE
        if gone or message.desc.state & openflow13.OFPPS_LINK_DOWN:
            self._reported_down.add((name, port))
        else:
            self._reported_down.discard((name, port))
        self._send(name, [], [])  # by its answer, the rest of a burst of reports has come in

    @_on(events.EventOFPBarrierReply)
    def confirm(self, event: Any) -> None:
        name = self._names[event.msg.datapath.id]
        if self._barriers.get(name) == event.msg.xid:
            del self._barriers[name]
        if not self._barriers:
            self._reroute()
        if not self._barriers and len(self._datapaths) == len(self._names):
            self._announce()

    @_on(events.EventOFPErrorMsg)
    def refuse(self, event: Any) -> None:
        raise RuntimeError(f"switch {event.msg.datapath.id} refused a rule: {event.msg}")

    def _reroute(self) -> None:
        down = self._network.both_ends(self._reported_down)
        if down == self._routed_around:
            return
        old, self._rules = self._rules, pipeline.rules(self._network, down)
        self._routed_around = down
        for name in self._datapaths:
            if any(change := pipeline.changes(old[name], self._rules[name])):
                self._send(name, *change)

    def _send(self, name: str, install: list[Rule], remove: list[Rule]) -> None:
        datapath = self._datapaths[name]
        for rule in install:
            datapath.send_msg(openflow.flow_mod(datapath, rule))
        for rule in remove:
            datapath.send_msg(openflow.flow_mod(datapath, rule, remove=True))
        barrier = datapath.ofproto_parser.OFPBarrierRequest(datapath)
        self._barriers[name] = datapath.set_xid(barrier)
        datapath.send_msg(barrier)

    def _announce(self) -> None:
        before, self._announced = self._announced, self._routed_around
        if before is None:
            print("ready", flush=True)
        elif before != self._announced:
            print(f"rerouted around {len(self._announced)} ports", flush=True)
            if listener := os.environ.get("FABRICLAB_NOTIFY"):
                with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notice:
                    notice.sendto(json.dumps(sorted(self._announced)).encode(), listener)
