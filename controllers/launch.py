"""Runs the app on loopback: `python controllers/launch.py PORT`.

`lab.controller` starts this script in a process of its own.

Whichever of os-ken and Ryu this Python has is used. os-ken 4 dropped its manager command, and
Ryu's no longer starts with a current eventlet, so both need these few lines.
"""

import gc
import importlib.metadata
import importlib.util
import logging
import sys
from pathlib import Path


def main(port: str) -> None:
    """Print the framework's version, and serve OpenFlow on this TCP port until killed."""
    gc.disable()  # imports make no garbage
    # Last on the path: the directory may be another Python's site-packages.
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    if not importlib.util.find_spec("os_ken"):
        import eventlet.wsgi

        eventlet.wsgi.ALREADY_HANDLED = None  # Ryu imports this name; eventlet 0.30.3 removed it
        importlib.import_module("ryu.lib.hub").patch(thread=False)

    from controllers import framework

    logging.basicConfig(level=logging.WARNING)
    framework.module("controller.controller")  # declares the options below
    framework.module("cfg").CONF(["--ofp-listen-host", "127.0.0.1", "--ofp-tcp-listen-port", port])
    package = framework.NAME.replace("_", "-")
    print(package, importlib.metadata.version(package), flush=True)
    apps = ["controllers.app", f"{framework.NAME}.controller.ofp_handler"]
    for app in apps:
        importlib.import_module(app)
    gc.freeze()
    gc.enable()
    framework.app_manager.AppManager.run_apps(apps)


if __name__ == "__main__":
    main(sys.argv[1])
