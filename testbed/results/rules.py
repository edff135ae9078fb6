"""The controller's own counters, as a table and in the summary.

`results.tables` and `results.summarising` call it.
"""

import pandas as pd

from testbed.contract.plan import Plan
from testbed.contract.records import Records
from testbed.results.summary import RuleCount
from topologies.site import SCALE_UP

_TYPES = {"switch": "str", "policy": "int64", "kind": "str", "name": "str"}
_TYPES |= {"packets": "int64", "bytes": "float"}


def table(plan: Plan, records: Records) -> pd.DataFrame:
    """Build the `rules` table, with a row for each switch and counter."""

    def name(policy: int, kind: str, number: int) -> str:
        domains = list(plan.configs[policy].policy.domains)
        return (
            str(number)
            if kind == "edge"
            else (plan.queue_names if kind == "class" else domains)[number]
        )

    counts = records.rules
    rows = [
        (plan.fabric.label(key[0]), *key[1:3], name(*key[1:]), packets, size)
        for key, packets in sorted(counts.packets.items())
        if plan.fabric.info[key[0]].role != SCALE_UP
        for size in [plan.scale.to_bytes(counts.bytes[key])]
    ]
    return pd.DataFrame(rows, columns=list(_TYPES)).astype(_TYPES)


def summarise(rules: pd.DataFrame) -> list[RuleCount]:
    """Total the edge rules' and domains' counters over all switches.

    A packet passes the edge of only one switch, so none is counted twice.
    """
    own = rules[rules["kind"] != "class"].groupby(["policy", "kind", "name"], as_index=False)
    totals = own[["packets", "bytes"]].sum()
    return list(map(RuleCount.model_validate, totals.to_dict("records")))
