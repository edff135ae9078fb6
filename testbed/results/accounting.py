"""Accounting for every packet, from the `links` table."""

import pandas as pd


def account(links: pd.DataFrame) -> tuple[dict[str, int], list[str]]:
    """The totals, and each place where packets vanished, appeared or were dropped without cause."""
    offered = links["sent"] + links["queue_drops"] + links["waiting"]
    from_nic = links["role"] == "nic"
    to_nic = links["to"].isin(links.loc[from_nic, "from"])
    totals = {
        "sent": offered[from_nic].sum(),
        "delivered": links.loc[to_nic, "delivered"].sum(),
        "queue_drops": links["queue_drops"].sum(),
        "wire_losses": links["wire_losses"].sum(),
        "in_flight": (links["waiting"] + links["on_the_wire"]).sum(),
    }
    totals["unexplained"] = 2 * totals["sent"] - sum(totals.values())

    by_port = links.set_index("port")
    arrived = links[~to_nic].groupby("to")["delivered"].sum()
    faults = {
        "{} packets are unaccounted for on {}": by_port["sent"]
        - by_port[["delivered", "wire_losses", "on_the_wire"]].sum(axis=1),
        "{} packets are unaccounted for in {}": arrived
        - offered[~from_nic].groupby(links["from"]).sum(),
        "the delay line dropped {} packets on {}": by_port["wire_losses"][by_port["loss"] == 0],
        "a NIC dropped {} of its own packets on {}": by_port["queue_drops"][
            by_port["role"] == "nic"
        ],
    }
    found = [
        text.format(abs(int(count)), place)
        for text, counts in faults.items()
        for place, count in counts[counts != 0].items()
    ]
    return {name: int(total) for name, total in totals.items()}, found
