"""Applying the policy to each kind of port. The work does not grow with the size of the fabric.

`planner.phases` calls this for each policy, and so do `capacity.buffers` and `interop.tc`.
"""

from collections.abc import Set

from testbed.contract.frames import CNP_BYTES
from testbed.contract.ports import BUS_OUT, Lossless, Marking, Queue
from testbed.contract.scale import SLOWEST_RATE, Bytes, BytesPerSecond, Scale
from testbed.planner import buffers
from testbed.planner.classes import Classes
from testbed.planner.lossless import LosslessPlanner
from testbed.planner.port_kinds import PortKind, blocks_of, in_bytes
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Ecn
from testbed.scenario.problems import KeyPath, Problem
from testbed.support.units import Amount, roughly
from topologies.site import SCALE_UP

LARGEST_QUEUE_BYTES = 2**40
"""The largest buffer or threshold that our qdisc takes. `planner.backends` knows stock's limit."""
_COARSE_PACKETS = 4
TOO_COARSE = "too coarse to behave as in production"


class PortPlanner:
    """The planner of the queues of one kind of port."""

    def __init__(
        self,
        scenario: Scenario,
        classes: Classes,
        scale: Scale,
        kind: PortKind,
        users: Set[str],
        warnings: list[str],
    ) -> None:
        self._scenario = scenario
        self._classes = classes
        self._scale = scale.on(kind.dci)
        self._kind = kind
        self._users = users
        self._buffer = buffers.of_port(scenario, kind)
        self._warnings = warnings
        self._blocks = blocks_of(scenario, kind)
        self._treatments = {name: e.on(*self._blocks) for name, e in classes.by_name.items()}

    def queues(self) -> tuple[Queue, ...]:
        """Work out each class's queue in emulated units: its scheduling, limit, ECN and PFC."""
        if self._kind.role in ("gpu", SCALE_UP):  # lossless, and no part of the policy's network
            return (Queue(SCALE_UP, strict=False, weight=1, cap=None, limit=None, marking=None),)
        limits = {} if self._kind.role in ("nic", BUS_OUT) else self._limits()
        pooled = bool(limits) and self._buffer.shared
        queues = []
        for name, treatment in self._treatments.items():
            cap = None if self._kind.is_bus else treatment.cap
            reserve = treatment.reserve if pooled else None
            if reserve and self._scale.size(self._bytes(reserve)) > limits[name]:
                cause = "it is more than the class may hold"
                raise Problem(self._key(name, "reserve"), cause, "Lower it, or raise the buffer.")
            lossless = self._lossless(name, limits.get(name))
            queues.append(
                Queue(
                    name=name,
                    strict=bool(treatment.strict),
                    weight=treatment.weight or 1.0,
                    cap=self._cap(name, cap) if cap else None,
                    limit=limits.get(name),
                    marking=self._marking(name, limits[name], lossless) if limits else None,
                    wred=self._wred(name, limits[name]) if limits else None,
                    lossless=lossless,
                    trims=bool(treatment.trim and limits and not (lossless or self._kind.is_bus)),
                    alpha=(treatment.alpha or 1) if pooled else 0,
                    reserve=self._scale.size(self._bytes(reserve) if reserve else 0),
                )
            )
        return tuple(queues)

    def _bytes(self, amount: Amount) -> float:
        return in_bytes(amount, self._scenario, self._kind)

    def _key(self, name: str, key: str) -> KeyPath:
        own = self._classes.by_name[name].blocks
        setting = [block for block in self._blocks if getattr(own.get(block), key, None)]
        return ("policy", "classes", name, *setting[-1:], key)

    def _cap(self, name: str, cap: Amount) -> BytesPerSecond:
        cap_bps = self._kind.rate_bps * cap.value / 100 if cap.unit == "%" else cap.value
        if self._scale.rate(cap_bps) < SLOWEST_RATE:
            cause = f"{roughly(cap_bps, 'bps')} is too slow to emulate beside the fastest link"
            raise Problem(self._key(name, "cap"), cause, "Raise the cap.")
        return self._scale.rate(cap_bps)

    def _limits(self) -> dict[str, Bytes]:
        """Give the most that each class may hold.

        In a pool a class's `buffer` is only a ceiling, and the ceilings may overlap.
        """
        total, key, shared = self._buffer
        self._check_room(total, self._scenario.frame_bytes, key, f"the buffer of {self._kind}")
        if self._scale.size(total) > LARGEST_QUEUE_BYTES:
            raise Problem(key, "an emulated buffer holds at most 1 TiB", "Raise scale.shrink.")

        shares: dict[str, float] = {}
        for name, treatment in self._treatments.items():
            if claim := treatment.buffer:
                shares[name] = (
                    total * claim.value / 100 if claim.unit == "%" else self._bytes(claim)
                )
                if not shared and sum(shares.values()) > total * (1 + 1e-9):
                    raise Problem(
                        self._key(name, "buffer"),
                        f"the classes claim {sum(shares.values()) / total:.0%} of the "
                        f"{roughly(total, 'B')} buffer of {self._kind}",
                        "Lower their shares, or enlarge the buffer.",
                    )
        others = [name for name in self._treatments if name not in shares]
        left = max(total - sum(shares.values()), 0)
        keys = {name: self._key(name, "buffer") if shares else key for name in self._treatments}
        shares |= {name: total if shared else left / len(others) for name in others}

        for name, share in shares.items():
            what = f"the buffer of class '{name}' on {self._kind}"
            if name in self._users:
                self._check_room(share, self._scenario.frame_bytes, keys[name], what)
                self._warn_if_few_packets(share, what)
            elif name == self._classes.cnp_class:
                self._check_room(share, CNP_BYTES, keys[name], what)
        return {name: max(self._scale.size(share), Bytes(1)) for name, share in shares.items()}

    def _lossless(self, name: str, limit: Bytes | None) -> Lossless | None:
        planner = LosslessPlanner(self._scenario, self._scale, self._kind, self._buffer)
        warnings = self._warnings if name in self._users else []
        # A NIC obeys the pauses of its leaf.
        treatment = self._classes.by_name[name].on(*self._blocks or ["leaf"])
        held = planner.plan(name, treatment, limit, self._key(name, "pfc"), warnings)
        if held and limit and name in self._users:
            self._warn_if_few_packets(
                self._scale.to_bytes(held.xoff), f"XOFF of class '{name}' on {self._kind}"
            )
        return held

    def _check_room(self, size_bytes: float, frame_bytes: int, key: KeyPath, what: str) -> None:
        if self._scale.size(size_bytes) >= frame_bytes:
            return
        shrink = self._scale.to_bytes(1.0)
        after = f", or {self._scale.size(size_bytes)} B after shrinking" if shrink > 1 else ""
        raise Problem(
            key,
            f"{what} is {roughly(size_bytes, 'B')}{after}, less than one frame of {frame_bytes} B",
            f"Make it at least {frame_bytes * shrink:.0f}B"
            + (", or lower scale.shrink." if shrink > 1 else "."),
        )

    def _warn_if_few_packets(self, size_bytes: float, what: str) -> None:
        packets = self._scale.size(size_bytes) / self._scenario.frame_bytes
        if self._scale.shrink > 1 and 0 < packets < _COARSE_PACKETS:
            self._warnings.append(
                f"After shrinking, {what} is {packets:.1f} packets, {TOO_COARSE}. "
                + self._scale.advice(packets / _COARSE_PACKETS)
            )

    def _thresholds(self, name: str, key: str, ramp: Ecn) -> tuple[float, float]:
        low, high = self._bytes(ramp.min), self._bytes(ramp.max)
        if low > high:
            cause = f"min, {roughly(low, 'B')}, is above max, {roughly(high, 'B')}"
            raise Problem((*self._key(name, key), "min"), cause, "Swap them, or lower min.")
        if self._scale.size(high) > LARGEST_QUEUE_BYTES:
            cause = "an emulated threshold is at most 1 TiB"
            raise Problem((*self._key(name, key), "max"), cause, "Raise scale.shrink.")
        return low, high

    def _wred(self, name: str, limit: Bytes) -> Marking | None:
        if not (wred := self._treatments[name].wred):
            return None
        low, high = map(self._scale.size, self._thresholds(name, "wred", wred))
        if name in self._users and low >= limit:
            what = f"the WRED threshold of class '{name}' on {self._kind}"
            self._warnings.append(f"The queue can never reach {what}: its buffer is smaller.")
        return Marking(low, high, wred.probability)

    def _marking(self, name: str, limit: Bytes, lossless: Lossless | None) -> Marking | None:
        ecn = self._treatments[name].ecn
        if not ecn:
            return None
        low, high = self._thresholds(name, "ecn", ecn)
        if name in self._users:
            what = f"the ECN threshold of class '{name}' on {self._kind}"
            self._warn_if_few_packets(high, what)
            alpha = self._treatments[name].alpha or 1
            reach = min(limit, self._scale.size(self._buffer.size_bytes) * alpha / (1 + alpha))
            if lossless and self._scale.size(low) >= lossless.xoff:
                self._warnings.append(
                    f"Pauses may come before marks, because {what} is above XOFF."
                )
            elif not lossless and self._scale.size(low) >= (
                reach if self._buffer.shared else limit
            ):
                self._warnings.append(f"The queue can never reach {what}: its buffer is smaller.")
        # DCQCN reacts to how often marks come, so a shrunk packet must draw for all that it stands
        # for. TCP reacts to the marked share, which must stay as it is.
        packets_each = self._scale.shrink if self._classes.ecn_users(name) == {"dcqcn"} else 1
        thresholds = self._scale.size(low), self._scale.size(high)
        return Marking(*thresholds, ecn.probability, packets_each, late=ecn.at == "dequeue")
