"""The Ryu app. It installs every rule when a switch connects, and reroutes on port status.

`controllers.launch` loads it, and `lab.controller` gives it its orders.

The environment variable FABRICLAB_NETWORK names the network's description (see
`controllers.network`). The app prints `ready` once all switches have confirmed their rules.

If FABRICLAB_CONTROL names a Unix socket, the app connects to it and takes orders, as lines of JSON:
`{"policy": N}` to enforce another policy, `"refresh"` to have the switches bring their counters up
to date, and `"count"`. It answers the last with `rules` and `blocked`. After every confirmed change
of rules it sends the `policy` and the ports that it takes to be `down`.
"""

import functools
import itertools
import json
import os
import socket
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from controllers import openflow, pipeline
from controllers.framework import App, Event, events, handler, hub, openflow13
from controllers.network import End, Network
from controllers.pipeline import Rule

Handler = Callable[[Any, Any], None]
_Installed = tuple[frozenset[End], int]
"""What the rules were made for: the ports that are down, and the number of the policy."""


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


class ControlMessage(Event):  # type: ignore[misc]
    """An order from the control socket, wrapped as an event for the app's own queue."""

    def __init__(self, content: Any) -> None:
        super().__init__()
        self.content = content


class FabricApp(App):  # type: ignore[misc]
    """The app that keeps every switch's rules in step with the ports and the policy."""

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
        self._policy = 0
        self._installed: _Installed = frozenset(), 0
        self._announced: _Installed | None = None
        self._serials = itertools.count(1)
        self._counting = False
        self._counts: dict[tuple[str, int, str], tuple[int, int]] = {}  # by switch, cookie, match
        self._blocked: dict[str, int] = {}
        self._control: socket.socket | None = None
        if path := os.environ.get("FABRICLAB_CONTROL"):
            self._control = socket.socket(socket.AF_UNIX)
            self._control.connect(path)
            hub.spawn(self._listen, self._control)

    def _listen(self, control: socket.socket) -> None:
        for line in control.makefile():
            self._send_event(ControlMessage(json.loads(line)), None)

    @_on(ControlMessage)
    def obey(self, order: Any) -> None:
        """Carry out an order from the control socket: refresh, count, or change the policy."""
        if order.content == "refresh":
            datapath = next(iter(self._datapaths.values()))
            datapath.send_msg(openflow.counter_refresh(datapath, next(self._serials)))
            return
        if order.content == "count":
            self._counting = True
        else:  # the rules that it replaces take their counts with them, so those are read first
            self._policy = order.content["policy"]
        for name, datapath in self._datapaths.items():
            for request in openflow.counter_requests(datapath):
                datapath.send_msg(request)
            self._send(name, [], [])

    @_on(events.EventOFPFlowStatsReply)
    def note_rule_counts(self, event: Any) -> None:
        name = self._names[event.msg.datapath.id]
        for row in event.msg.body:
            self._counts[name, row.cookie, str(row.match)] = row.packet_count, row.byte_count

    @_on(events.EventOFPPortStatsReply)
    def note_blocked(self, event: Any) -> None:
        """Record how many packets a switch has blocked, from its local port's counters."""
        (port,) = event.msg.body
        # Nothing else crosses this port. A packet above its MTU counts as an error.
        blocked = port.rx_packets + port.tx_packets + port.rx_errors + port.tx_errors
        self._blocked[self._names[event.msg.datapath.id]] = blocked

    @_on(events.EventOFPSwitchFeatures)
    def install(self, event: Any) -> None:
        """Send all of its rules to a switch that has just connected."""
        name = self._names[event.msg.datapath_id]
        self._datapaths[name] = event.msg.datapath
        self._send(name, self._rules[name], [])

    @_on(events.EventOFPPortStatus)
    def note_port(self, event: Any) -> None:
        """Record that a port went down or came up. Rerouting waits for a barrier reply."""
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
        """Take a barrier reply. Once no switch owes one, reroute if need be, or else report."""
        name = self._names[event.msg.datapath.id]
        if self._barriers.get(name) == event.msg.xid:
            del self._barriers[name]
        if not self._barriers:
            self._reroute()
        if not self._barriers and len(self._datapaths) == len(self._names):
            self._announce()

    @_on(events.EventOFPErrorMsg)
    def refuse(self, event: Any) -> None:
        """End the process, because a switch has refused a rule."""
        raise RuntimeError(f"switch {event.msg.datapath.id} refused a rule: {event.msg}")

    def _reroute(self) -> None:
        wanted = self._network.both_ends(self._reported_down), self._policy
        if wanted == self._installed:
            return
        old, self._rules = self._rules, pipeline.rules(self._network, *wanted)
        self._installed = wanted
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
        before, self._announced = self._announced, self._installed
        down, policy = self._installed
        if before is None:
            print("ready", flush=True)
        elif before != self._announced:
            print(f"rerouted around {len(down)} ports, under policy {policy}", flush=True)
            self._tell({"down": sorted(down), "policy": policy})
        if self._counting:
            self._counting = False
            rules = [
                (switch, *openflow.counter_of(cookie), *counts)
                for (switch, cookie, _), counts in self._counts.items()
            ]
            self._tell({"rules": rules, "blocked": self._blocked})

    def _tell(self, message: dict[str, Any]) -> None:
        if self._control:
            self._control.sendall(json.dumps(message).encode() + b"\n")
