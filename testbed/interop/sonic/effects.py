"""What a patch does to each port, in a policy's terms, for a person to check.

`interop.sonic.exporting` calls this for every patch that it makes.
"""

from collections import defaultdict
from collections.abc import Iterator

from testbed.interop.sonic.config_db import ConfigDb
from testbed.interop.sonic.port_settings import Ramp, SonicPort

KEYS = {"cable_m": "headroom", "ceiling": "buffer"}
"""The policy's key for each field of `QueueSettings` that a policy names differently."""
_FORMS = {"cable_m": "{:g}m", "cap": "{}B/s", "weight": "{:g}", "alpha": "{:g}", "pfc": "{}"}


def effects(old: ConfigDb, new: ConfigDb) -> dict[str, list[str]]:
    """Describe each change from `old` to `new` in words, with the ports that get it."""
    found = defaultdict(list)
    for name in old.ports("PORT_QOS_MAP"):
        for text in _of_port(SonicPort(old, name), SonicPort(new, name)):
            found[text].append(name)
    return dict(found)


def _of_port(old: SonicPort, new: SonicPort) -> Iterator[str]:
    if old.settings.pool != new.settings.pool:
        yield f"pool: from {old.settings.pool}B to {new.settings.pool}B"
    before, after = ({d: n for n, q in p.settings.queues for d in q.dscp} for p in (old, new))
    moves = defaultdict(list)
    for dscp in sorted(dscp for dscp in before if before[dscp] != after[dscp]):
        moves[before[dscp], after[dscp]].append(str(dscp))
    for (one, other), dscps in moves.items():
        lost = ", which has no PFC" * (old.queue(one).pfc > new.queue(other).pfc)
        yield f"DSCP {', '.join(dscps)}: from queue {one} to queue {other}{lost}"
    for number, _ in new.settings.queues:
        was, now = (port.queue(number)._asdict() for port in (old, new))
        for field in (field for field in now if was[field] != now[field]):
            values = (shown(field, each[field]) for each in (was, now))
            yield "queue {} {}: from {} to {}".format(number, KEYS.get(field, field), *values)


def shown(field: str, value: object) -> str:
    """Write the value of a field of `QueueSettings` with its unit, for a person to read."""
    if value is None:
        return "strict" if field == "weight" else "none"
    if isinstance(value, Ramp):
        return "{}B-{}B at {:g}%".format(*value)
    return _FORMS.get(field, "{}B").format(value)
