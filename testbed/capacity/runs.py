"""What a run measured, beside what is planned for the whole of it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from testbed.capacity.routing import Routed, Way
from testbed.capacity.tiers import BORDER_LINKS, BUS, DOWN, NICS, SPINE_LINKS, UP
from testbed.contract.plan import BUS_IN, BUS_OUT
from testbed.contract.records import LOGS
from testbed.contract.scale import FRAMING_BYTES
from testbed.planner.jobs import IDLE_PROBES
from testbed.results.directory import SCENARIO, SUMMARY, Result
from testbed.scenario.load import Draft
from testbed.scenario.model import Scenario
from testbed.scenario.workloads.pairs import Probe
from testbed.support.errors import InputError
from topologies.site import SCALE_UP

_HOW_IT_IS_RUN = {"scale", "seed", "queues", "warmup", "pause_watchdog"}
_LEVELS = {"nic": 0, "gpu": 0, SCALE_UP: 1, "leaf": 1, "switch": 1, "spine": 2, "border": 3}
_UNDER = {SCALE_UP: SCALE_UP, "spine": SPINE_LINKS, "border": BORDER_LINKS}
_MOST_NAMED = 4


def compare(
    directory: Path, scenario: Scenario, routed: Mapping[str, Routed], alone: Mapping[str, Any]
) -> dict[str, Any]:
    """`alone` is the document's `workloads`."""
    found: dict[str, Any] = {
        "directory": str(directory),
        "warnings": [],
        "workloads": {},
        "tiers": [],
    }
    warnings = found["warnings"]
    if (directory / LOGS).is_dir() and not (directory / SUMMARY).exists():
        return found | {"warnings": ["It is unfinished: it has no summary yet."]}
    result = Result(directory)
    try:
        status, trusted = result.summary["status"], result.summary["trusted"]
        if status not in ("ok", "failed"):
            return found | {"warnings": [f"It is unfinished: its status is {status}."]}
        if keys := _differences(scenario, Draft(directory / SCENARIO).validate()):
            named = ", ".join(keys[:_MOST_NAMED]) + (" and more" if keys[_MOST_NAMED:] else "")
            return found | {"warnings": [f"It ran another scenario, which differs in {named}."]}
        if not trusted:
            warnings.append(f"It is not trusted: {'; '.join(result.summary['untrusted_because'])}.")
        for name, measured in result.summary["workloads"].items():
            if not measured["completed"]:
                warnings.append(f"{name} did not finish, so it sent less than is planned.")
            demand = routed[name].demand
            one_round = "iterations" in measured or demand.rounds == 1
            found["workloads"][name] = {
                "planned_payload_bytes": demand.rounds and demand.rounds * routed[name].sent_bytes,
                "measured_payload_bytes": measured["bytes"],
                "least_time_s": alone[name]["least_time_s"],
                "measured_time_s": measured["time_s"] if one_round else None,
            }
        measured_bytes = _measured(result, scenario)
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{directory}: its results are damaged: {error!r}.") from error
    planned, tiers = _planned(routed), list(next(iter(routed.values())).tiers)
    for way in sorted({*planned, *measured_bytes}, key=lambda way: (tiers.index(way.tier), way)):
        found["tiers"].append(
            {
                "tier": way.tier,
                "direction": way.direction,
                "class": way.traffic_class,
                "planned_line_bytes": planned.get(way, 0.0),
                "measured_line_bytes": measured_bytes.get(way, 0.0),
            }
        )
    return found


def _differences(planned: Scenario, ran: Scenario) -> list[str]:
    def walk(one: Any, other: Any, path: tuple[str, ...]) -> Iterator[str]:
        if isinstance(one, dict) and isinstance(other, dict):
            for key in one | other:
                yield from walk(one.get(key), other.get(key), (*path, key))
        elif one != other:
            yield ".".join(path)

    one, other = (
        each.model_dump(mode="json", by_alias=True, exclude=_HOW_IT_IS_RUN)
        for each in (planned, ran)
    )
    return list(walk(one, other, ())) or ["the placement of its ranks"] * (
        planned.ranks != ran.ranks
    )


def _planned(workloads: Mapping[str, Routed]) -> dict[Way, float | None]:
    """None where a workload's volume or class is not known before the run."""
    known: dict[Way, float] = defaultdict(float)
    unknown = set()
    for routed in workloads.values():
        idle = IDLE_PROBES * isinstance(routed.scenario.workloads[routed.name], Probe)
        for way, line_bytes in routed.line_bytes.items():
            names = way.traffic_class.split("/")
            if routed.demand.rounds is None or names[1:]:
                unknown |= {way._replace(traffic_class=name) for name in names}
            else:
                known[way] += (routed.demand.rounds + idle) * float(line_bytes.sum())
    return {**known, **dict.fromkeys(unknown)}


def _measured(result: Result, scenario: Scenario) -> dict[Way, float]:
    links = result.links.to_dict("records")
    roles = {link["from"]: link["role"] for link in links if link["role"] in _LEVELS}
    ports = {link["port"]: link for link in links}
    found: dict[Way, float] = defaultdict(float)
    for row in result.queues.query("packets > 0").to_dict("records"):
        link, each_bytes = ports[row["port"]], float(FRAMING_BYTES)
        if link["role"] == "dci":
            place, extra = (
                (f"dci/{link['dci']}", link["direction"]),
                scenario.dci[link["dci"]].encryption,
            )
            each_bytes += extra.value if extra else 0
        else:
            place = _place(link["from"], link["to"], link["role"], roles, scenario)
        framing_bytes = row["packets"] * each_bytes * result.summary["shrink"]
        found[Way(*place, row["class"])] += row["bytes"] + framing_bytes
    return found


def _place(
    near: str, far: str, role: str, roles: Mapping[str, str], scenario: Scenario
) -> tuple[str, str]:
    """The tier and direction of a port inside a site."""
    site = near.partition("/")[0]
    if role in (BUS_OUT, BUS_IN):
        return f"{site}/{BUS}", UP if role == BUS_OUT else DOWN
    rising = _LEVELS[role] < _LEVELS[roles[far]]
    upper = far if rising else near
    name = upper.partition("/")[2]
    tier = name if name in (scenario.sites[site].networks or ()) else _UNDER.get(roles[upper], NICS)
    return f"{site}/{tier}", UP if rising else DOWN
