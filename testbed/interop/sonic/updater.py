"""What `config apply-patch` refuses, beyond SONiC's YANG models.

The rules are those of gcu_field_operation_validators.conf.json in sonic-net/sonic-utilities.
`interop.sonic.config_db` keeps to the newest, and `exporting` warns of the older ones.
"""

from collections.abc import Iterator, Mapping
from typing import Any

_REPLACEABLE = {"dynamic_th", "xoff", "xon", "xon_offset"}
_OLD_WRED = "AZURE_LOSSLESS"
_GREEN = {"green_min_threshold", "green_max_threshold", "green_drop_probability"}
_OTHER_WAY = "put the change in config_db.json, and run config reload, which stops traffic"
LEAST_DYNAMIC_TH, MOST_DYNAMIC_TH = -8, 7

_Entry = Mapping[str, Any]


def allows_in_place(table: str, old: _Entry, new: _Entry) -> bool:
    """Say whether an entry may be changed so. If not, a new one may still be added."""
    return table != "BUFFER_PROFILE" or _only_replaces(_REPLACEABLE, old, new)


def _only_replaces(fields: set[str], old: _Entry, new: _Entry) -> bool:
    return old.keys() == new.keys() and all(old[key] == new[key] for key in old.keys() - fields)


def pool_note(name: str, size_bytes: int) -> str:
    """Say how to give a pool another size, which no patch may do."""
    return (
        f"Left out: the shared_buffer, since SONiC takes no patch of a pool. To make the size of "
        f"{name} {size_bytes}, {_OTHER_WAY}."
    )


def notes_on_old_releases(old: Mapping[str, _Entry], new: Mapping[str, _Entry]) -> Iterator[str]:
    """Warn if the patch from one set of tables to the other needs a release after 202411."""
    before, after = (tables.get("WRED_PROFILE", {}) for tables in (old, new))
    changed = {name for name in after if before.get(name) != after[name]}
    if _only_replaces(_GREEN, before.get(_OLD_WRED, {}), after.get(_OLD_WRED, {})):
        changed.discard(_OLD_WRED)
    if changed or new.get("BUFFER_PROFILE", {}).keys() - old.get("BUFFER_PROFILE", {}).keys():
        yield (
            "Releases 202305 to 202411 refuse this patch: they take no new buffer profile, and no "
            f"WRED profile but {_OLD_WRED}. There, {_OTHER_WAY}."
        )
