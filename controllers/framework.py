"""The same few names from either Ryu or its continuation, os-ken.

`controllers.app` and `controllers.launch` import from here, so that they run under both.
"""

import importlib
import importlib.util
import sys
from typing import Any

NAME = "ryu" if "ryu" in sys.modules or not importlib.util.find_spec("os_ken") else "os_ken"


def module(name: str) -> Any:
    """Import a module of whichever framework is in use, by its name within the package."""
    return importlib.import_module(f"{NAME}.{name}")


app_manager = module("base.app_manager")
App: Any = app_manager.RyuApp if NAME == "ryu" else app_manager.OSKenApp
Event: Any = module("controller.event").EventBase
hub = module("lib.hub")
events = module("controller.ofp_event")
handler = module("controller.handler")
openflow13 = module("ofproto.ofproto_v1_3")
