"""What the command needs to know before it imports anything that needs Linux."""

ENGINES = ("auto", "uml", "qemu", "native")
CONTROLLERS = ("os-ken", "ryu")
DEFAULT_SEEDS, DEFAULT_MARGIN = 5, "2%"
DEFAULT_PACKETS = 50_000
LOGS = "logs"
