"""Sets what a run measured beside what is planned for the whole of it, for `capacity.planning`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from testbed.capacity.document import (
    BesideRun,
    TierBesideRun,
    WorkloadBesideRun,
    WorkloadNeeds,
)
from testbed.capacity.placing import Direction, Placed
from testbed.capacity.tiers import BUS
from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.ports import BUS_IN, BUS_OUT, HOST_ROLES
from testbed.contract.records import LOGS
from testbed.planner.routes import DOWN, UP
from testbed.results.directory import SCENARIO, SUMMARY, Result, check_agreement
from testbed.results.summary import Summary, summary_of
from testbed.scenario.load import Draft
from testbed.scenario.model import Scenario
from testbed.support.documents import damage
from testbed.support.errors import InputError
from topologies.site import SCALE_UP
from topologies.tiers import BORDER, links_below

_HOW_IT_IS_RUN = {"scale", "seed", "queues", "warmup", "pause_watchdog"}
_MOST_NAMED = 4


def compare(
    directory: Path,
    scenario: Scenario,
    tiers: Sequence[str],
    placed: Mapping[str, Placed],
    alone: Mapping[str, WorkloadNeeds],
) -> BesideRun:
    """Set a run beside the plan. One that is unfinished, or of another scenario, gets a warning."""
    found = BesideRun(directory=str(directory), warnings=[], workloads={}, tiers=[])
    if (directory / LOGS).is_dir() and not (directory / SUMMARY).exists():
        found.warnings.append("It is unfinished: it has no summary yet.")
        return found
    result = Result(directory)
    try:
        if why := _why_not_comparable(result, scenario):
            found.warnings.append(why)
            return found
        summary = summary_of(result)
        check_agreement(result)
        measured_bytes = _measured(result, summary, scenario)
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{directory}: its results are damaged: {damage(error)}.") from error
    if not summary.trusted:
        found.warnings.append(f"It is not trusted: {'; '.join(summary.untrusted_because)}.")
    for name, measured in summary.workloads.items():
        if not measured.completed:
            found.warnings.append(f"{name} did not finish, so it sent less than is planned.")
        if name in placed:
            rounds = placed[name].demand.rounds
            one_round = measured.iterations is not None or rounds == 1
            found.workloads[name] = WorkloadBesideRun(
                planned_payload_bytes=rounds and rounds * placed[name].sent_bytes,
                measured_payload_bytes=measured.bytes,
                least_time_s=alone[name].least_time_s,
                measured_time_s=measured.time_s if one_round else None,
            )
    planned = _planned(placed)
    if summary.scaling and not summary.scaling.is_as_written:
        found.warnings.append("It was scaled down, so only its DCIs are set beside the plan.")
        planned = {key: size for key, size in planned.items() if key.tier.startswith("dci/")}
        measured_bytes = {
            key: n for key, n in measured_bytes.items() if key.tier.startswith("dci/")
        }
    found.tiers += (
        TierBesideRun(
            tier=where.tier,
            direction=where.direction,
            traffic_class=where.traffic_class,
            planned_line_bytes=planned.get(where, 0.0),
            measured_line_bytes=measured_bytes.get(where, 0.0),
        )
        for where in sorted({*planned, *measured_bytes}, key=lambda w: (tiers.index(w.tier), w))
    )
    return found


def _why_not_comparable(result: Result, scenario: Scenario) -> str | None:
    """Say why a run cannot be set beside the plan, or give None if it can.

    Plug-ins that only the run names are not loaded, because nobody asked to run them.
    """
    if (status := result.summary["status"]) not in ("ok", "failed"):
        return f"It is unfinished: its status is {status}."
    ran = Draft(result.directory / SCENARIO)
    same_code = ran.plugins == (scenario.plugins or [])
    keys = _differences(scenario, ran.validate()) if same_code else ["plugins"]
    named = ", ".join(keys[:_MOST_NAMED]) + (" and more" if keys[_MOST_NAMED:] else "")
    return f"It ran another scenario, which differs in {named}." if keys else None


def _differences(planned: Scenario, ran: Scenario) -> list[str]:
    # Older runs wrote these defaults out.
    written: dict[str, Sequence[object]] = {
        "channels": [1] * (ran.version == 1),
        "recovery": ["go_back_n"],
    }

    def walk(one: Any, other: Any, path: tuple[str, ...]) -> Iterator[str]:
        if isinstance(one, dict) and isinstance(other, dict):
            for key in one | other:
                yield from walk(one.get(key), other.get(key), (*path, key))
        elif one != other and not _is_a_default(one, other, written.get(path[-1], ())):
            yield ".".join(path)

    one, other = (
        each.model_dump(mode="json", by_alias=True, exclude=_HOW_IT_IS_RUN)
        for each in (planned, ran)
    )
    return list(walk(one, other, ())) or ["the placement of its ranks"] * (
        planned.ranks != ran.ranks
    )


def _is_a_default(one: object, other: object, defaults: Sequence[object]) -> bool:
    return (one is None and other in defaults) or (other is None and one in defaults)


def _planned(workloads: Mapping[str, Placed]) -> dict[Direction, float | None]:
    """Give a whole run's line bytes, or None where a volume or class is not known before it."""
    known: dict[Direction, float] = defaultdict(float)
    unknown = set()
    for placed in workloads.values():
        idle = placed.demand.idle_rounds
        for where, line_bytes in placed.line_bytes.items():
            names = where.traffic_class.split("/")
            if placed.demand.rounds is None or names[1:]:
                unknown |= {where._replace(traffic_class=name) for name in names}
            else:
                known[where] += (placed.demand.rounds + idle) * float(line_bytes.sum())
    return {**known, **dict.fromkeys(unknown)}


def _measured(result: Result, summary: Summary, scenario: Scenario) -> dict[Direction, float]:
    links = result.links.to_dict("records")
    roles = {link["from"]: link["role"] for link in links if link["role"] != "dci"}
    ports = {link["port"]: link for link in links}
    circuits = result.links.groupby("dci")["circuit"].nunique()
    found: dict[Direction, float] = defaultdict(float)
    for row in result.queues.query("packets > 0").to_dict("records"):
        link, each_bytes, share = ports[row["port"]], float(FRAMING_BYTES), 1.0
        if link["role"] == "dci":
            place, extra = (
                (f"dci/{link['dci']}", link["direction"]),
                scenario.dci[link["dci"]].encryption,
            )
            each_bytes += extra.value if extra else 0
            share = scenario.dci[link["dci"]].circuits / circuits[link["dci"]]
            each_bytes *= (summary.scaling.dci_factor if summary.scaling else 1) / share
        else:
            place = _place(link["from"], link["to"], link["role"], roles, scenario)
        framing_bytes = row["packets"] * each_bytes * summary.shrink
        found[Direction(*place, row["class"])] += (row["bytes"] + framing_bytes) * share
    return found


def _place(
    near: str, far: str, role: str, roles: Mapping[str, str], scenario: Scenario
) -> tuple[str, str]:
    """The tier and direction of a port inside a site."""
    name = near.partition("/")[0]
    if role in (BUS_OUT, BUS_IN):
        return f"{name}/{BUS}", UP if role == BUS_OUT else DOWN
    site = scenario.sites[name].topology(name)
    upward = [*HOST_ROLES, *(tier.role for tier in site.tiers()), BORDER]
    host_first = role in HOST_ROLES, roles[far] in HOST_ROLES
    rising = host_first[0] if any(host_first) else upward.index(role) < upward.index(roles[far])
    if role == roles[far]:  # in a graph
        order = [switch.name for switch in site.blueprint(with_border=True).switches]
        rising = order.index(near.rpartition("/")[2]) < order.index(far.rpartition("/")[2])
        return f"{name}/{links_below(role, 2)}", UP if rising else DOWN
    upper = far if rising else near
    tier = upper.partition("/")[2]
    if roles[upper] == SCALE_UP:
        tier = SCALE_UP
    elif tier not in (network.name for network in site.networks):
        tier = links_below(roles[upper], upward.index(roles[upper]) + 1 - len(HOST_ROLES))
    return f"{name}/{tier}", UP if rising else DOWN
