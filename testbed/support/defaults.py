"""The choices and defaults that are needed before importing anything that needs Linux.

`cli` and `api` declare their options with them. Modules that make run directories take `LOGS`.
"""

ENGINES = ("auto", "uml", "qemu", "native")
CONTROLLERS = ("os-ken", "ryu")
DEFAULT_SEEDS, DEFAULT_MARGIN = 5, "2%"
"""The default number of seeds in a comparison, and the change that still counts as none."""
DEFAULT_TRIALS, DEFAULT_AT_ONCE = 40, 4
"""The default number of trials in a search, and how many are chosen before any of them has run."""
DEFAULT_PACKETS = 50_000
"""The budget of packets for each size of an nccl-tests sweep, which sets its `shrink`."""
LOGS = "logs"
