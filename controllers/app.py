"""The Ryu app. It installs every rule when a switch connects, before any traffic flows.

The environment variable FABRICLAB_NETWORK names the network's description
(see `controllers.network`). The app prints `ready` once all switches have confirmed their rules.
"""

import functools
import json
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from controllers import openflow, pipeline
from controllers.framework import App, events, handler, openflow13
from controllers.network import Network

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
        network = Network.from_json(json.loads(description))
        self._rules = {
            network.switches[name].dpid: rules for name, rules in pipeline.rules(network).items()
        }
        self._unconfirmed = set(self._rules)

    @_on(events.EventOFPSwitchFeatures)
    def install(self, event: Any) -> None:
        datapath = event.msg.datapath
        for rule in self._rules[event.msg.datapath_id]:
            datapath.send_msg(openflow.flow_mod(datapath, rule))
        datapath.send_barrier()

    @_on(events.EventOFPBarrierReply)
    def confirm(self, event: Any) -> None:
        self._unconfirmed.discard(event.msg.datapath.id)
        if not self._unconfirmed:
            print("ready", flush=True)

    @_on(events.EventOFPErrorMsg)
    def refuse(self, event: Any) -> None:
        raise RuntimeError(f"switch {event.msg.datapath.id} refused a rule: {event.msg}")
