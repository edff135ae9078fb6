"""PFC and credits for one class on one kind of port.

`planner.ports` calls this for each queue.
"""

from testbed.contract.frames import FRAMING_BYTES
from testbed.contract.ports import Lossless
from testbed.contract.scale import Bytes, Scale
from testbed.planner.buffers import MOST_HEADROOM, Buffer, short_of_headroom
from testbed.planner.port_kinds import PortKind, in_bytes
from testbed.scenario.dci import SPEED_M_PER_S
from testbed.scenario.model import Scenario
from testbed.scenario.policy import Treatment
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.sites import LINK_DELAY_S
from testbed.support.units import Amount, roughly

# Beyond the round trip: the frame that tripped XOFF, one that the peer had just begun, one being
# stored and forwarded, and a NIC's noise.
HEADROOM_FRAMES = 4
_XON_GAP_FRAMES = 2
_ROUNDING_ALLOWANCE = 0.99
_NO_BYTES = Bytes(0)


class LosslessPlanner:
    """The planner of PFC thresholds, headroom and credits for one kind of port."""

    def __init__(self, scenario: Scenario, scale: Scale, kind: PortKind, buffer: Buffer) -> None:
        self._scenario, self._scale, self._kind, self._buffer = scenario, scale, kind, buffer
        self._frame_bytes = scenario.frame_bytes + FRAMING_BYTES

    def plan(
        self,
        name: str,
        treatment: Treatment,
        limit: Bytes | None,
        key: KeyPath,
        warnings: list[str],
    ) -> Lossless | None:
        """Work out one class's flow control, or give None if the class is lossy.

        `limit` is the class's share of the buffer. A NIC has none: it only obeys its peer's pauses
        or credits.
        """
        scenario, kind = self._scenario, self._kind
        credits = bool(
            (scenario.dci[kind.dci] if kind.dci else scenario.sites[kind.site]).flow_control
        )
        if not (credits or treatment.pfc):
            return None
        if kind.is_bus:
            cause = "pauses and credits do not cross a host bus"
            raise Problem(
                ("sites", kind.site, "host_bus"), cause, "Remove it, or the flow control."
            )
        if limit is None:
            return Lossless(credits, _NO_BYTES, _NO_BYTES, _NO_BYTES)
        if credits and self._buffer.shared:
            cause = f"{kind} would give credits for room that other ports may take"
            raise Problem(self._buffer.key, cause, "Give them a buffer of their own.")
        if credits:
            return Lossless(True, limit, _NO_BYTES, _NO_BYTES)

        headroom = self.headroom(treatment.headroom)
        if headroom < (enough := self.headroom(None)) * _ROUNDING_ALLOWANCE:
            has, needs = (roughly(self._scale.to_bytes(size), "B") for size in (headroom, enough))
            warnings.append(
                f"Class '{name}' has {has} of headroom on {kind}, where up to {needs} can arrive "
                "after a pause, so packets may be lost."
            )
        xoff, gap = self._thresholds(treatment, limit, key)
        if self._buffer.shared:
            return Lossless(False, xoff or limit, gap, headroom)
        xoff = xoff or Bytes(max(limit - headroom, limit - round(MOST_HEADROOM * limit), 1))
        if (room := Bytes(limit - xoff)) < min(headroom, enough):
            who, needed = f"Class '{name}' on {kind} needs", self._scale.to_bytes(headroom)
            would_fit = treatment.pfc and treatment.pfc.xoff and headroom < limit
            advice = " Lower its xoff, or enlarge that." if would_fit else ""
            warnings.append(short_of_headroom(who, needed, self._buffer, room / headroom) + advice)
        return Lossless(False, xoff, gap, min(room, headroom))

    def _size(self, amount: Amount) -> Bytes:
        return self._scale.size(in_bytes(amount, self._scenario, self._kind))

    def headroom(self, given: Amount | None) -> Bytes:
        """Size the headroom, by default for all that can arrive after XOFF while nothing drains."""
        kind, scale = self._kind, self._scale
        frames = HEADROOM_FRAMES * self._frame_bytes
        if given and given.unit not in ("%", "m"):  # the frames' part of it does not shrink
            return Bytes(self._size(given) + round(frames * (1 - 1 / scale.to_bytes(1.0))))
        round_trip_s = 2 * LINK_DELAY_S
        if kind.dci:
            round_trip_s = 2 * kind.delay_s + self._scenario.dci[kind.dci].jitter
        if given and given.unit == "m":  # no link in a site is shorter than ours
            round_trip_s, given = 2 * max(given.value / SPEED_M_PER_S["smf"], LINK_DELAY_S), None
        enough = scale.rate(kind.rate_bps) * (scale.time(round_trip_s) + scale.slack) / 1e9 + frames
        return Bytes(round(enough * (given.value / 100 if given else 1)))

    def _thresholds(
        self, treatment: Treatment, limit: Bytes, key: KeyPath
    ) -> tuple[Bytes | None, Bytes]:
        pfc, gap = treatment.pfc, Bytes(_XON_GAP_FRAMES * self._frame_bytes)
        if not (pfc and pfc.xoff):
            return None, gap
        xoff = max(self._size(pfc.xoff), Bytes(1))
        if in_bytes(pfc.xoff, self._scenario, self._kind) < self._scenario.frame_bytes:
            raise Problem((*key, "xoff"), "it is less than one frame", "Raise it.")
        if xoff > limit:
            has = roughly(self._scale.to_bytes(limit), "B")
            cause = f"it is more than the {has} that the class has on {self._kind}"
            raise Problem((*key, "xoff"), cause, "Lower it, or enlarge the buffer.")
        if pfc.xon and self._size(pfc.xon) >= xoff:
            raise Problem((*key, "xon"), "it is not below xoff", "Lower it.")
        return xoff, Bytes(xoff - self._size(pfc.xon)) if pfc.xon else gap
