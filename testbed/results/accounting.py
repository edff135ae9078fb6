"""Accounts for every packet, from the `links` table and what each switch blocked.

`results.summarising` calls it, and marks a run as untrusted if the counts do not balance.
"""

import pandas as pd

from testbed.contract.ports import BUS_IN, BUS_OUT, HOST_ROLES
from testbed.results.summary import PacketAccount


def account(links: pd.DataFrame, blocked: dict[str, int]) -> tuple[PacketAccount, list[str]]:
    """Total the packets, and list where any vanished, appeared or were dropped without cause."""
    offered = links["sent"] + links["queue_drops"] + links["waiting"]
    from_host, is_bus = links["role"].isin(HOST_ROLES), links["role"].isin((BUS_OUT, BUS_IN))
    to_host = links["to"].isin(links.loc[from_host, "from"])
    totals = {
        "sent": offered[from_host].sum(),
        "delivered": links.loc[to_host, "delivered"].sum(),
        "queue_drops": links["queue_drops"].sum(),
        "policer_drops": links["policer_drops"].sum(),
        "blocked": sum(blocked.values()),
        "wire_losses": links["wire_losses"].sum(),
        "in_flight": (links["waiting"] + links["on_the_wire"]).sum(),
    }
    totals["unexplained"] = 2 * totals["sent"] - sum(totals.values())
    totals["trimmed"] = links["trims"].sum()

    # A bus sits in the middle of its server's links, so they only balance together.
    fates = links[["delivered", "wire_losses", "policer_drops", "on_the_wire"]].sum(axis=1)
    missing = (links["sent"] - fates).where(~is_bus, links["sent"] - offered)
    by_port = links.set_index("port")
    arrived = links[~to_host & ~is_bus].groupby("to")["delivered"].sum()
    arrived = arrived.sub(pd.Series(blocked, dtype=int), fill_value=0)
    faults = {
        "{} packets are unaccounted for on {}": missing.groupby(
            links["bus"].fillna(links["port"])
        ).sum(),
        "{} packets are unaccounted for in {}": arrived
        - offered[~from_host & ~is_bus].groupby(links["from"]).sum(),
        "the delay line dropped {} packets on {}": by_port["wire_losses"][by_port["loss"] == 0],
        "a NIC dropped {} of its own packets on {}": by_port["queue_drops"][
            by_port["role"].isin((*HOST_ROLES, BUS_OUT))
        ],
    }
    found = [
        text.format(abs(int(count)), place)
        for text, counts in faults.items()
        for place, count in counts[counts != 0].items()
    ]
    return PacketAccount.model_validate(totals), found
