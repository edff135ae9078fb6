"""Each workload's transport settings, with timers and buffers sized for its paths.

`planner.outline` makes them, and `planner.connections` gives them to streams.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from testbed.contract import frames
from testbed.contract.connections import (
    LONGEST_TCP_RTT,
    LONGEST_TIMEOUT,
    DcqcnSettings,
    Lane,
    RoceSettings,
    TcpSettings,
    Transport,
    UetSettings,
)
from testbed.contract.scale import Bytes, Nanos, Scale, frame_time
from testbed.planner import pins
from testbed.planner.delay_controls import DelayControls
from testbed.planner.dilation import TooDilated, is_forced
from testbed.planner.edge import CNP_DSCP
from testbed.planner.port_kinds import in_bytes
from testbed.planner.ports import TOO_COARSE
from testbed.planner.round_trips import RoundTrip, round_trips
from testbed.planner.waits import PlannedPorts
from testbed.scenario.endpoints import Zone
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.scenario.sites import LINK_DELAY_S
from testbed.scenario.transports import DcqcnKeys, RoceKeys, UetKeys
from testbed.support.units import roughly
from topologies.site import GPU_NETWORK

TCP_MIN_TIMEOUT_S = 5e-3
LARGEST_BATCH = 16

_NCCL_TIMEOUT_S = 4.096e-6 * 2**20
_CONNECTX_CUT_INTERVAL_S = 4e-6  # NVIDIA's rate_reduce_monitor_period
_MOST_RETRIES = 7
_UET_ACK_EVERY_BYTES, _REPS_FREEZE_S = 16384, 10e-3
_BATCHES_PER_PIPE = 32
_ACKS_PER_WINDOW = 64
_COARSE_WINDOW_PACKETS = 24
_LARGEST_TCP_WINDOW = 2**30 - 2**20


class _Waits(NamedTuple):
    """How a queue pair waits for ACKs. The fields are those of `RoceSettings`."""

    timeout: Nanos
    longest_timeout: Nanos = LONGEST_TIMEOUT
    give_up_after: Nanos = Nanos(0)
    follows_path: bool = False
    """True if `timeout` is the planner's, and so changes when an event changes the path."""


def inside_a_server(scenario: Scenario, scale: Scale, site: str, batch: int) -> Transport:
    """Make the transport between two GPUs of one scale-up domain.

    Real scale-up links run on credits, so this has a window, and its queues never drop.
    """
    rate = scale.rate(scenario.sites[site].scale_up or 0)
    mtu, ack_every = frames.path_mtu(scenario.mtu), 16
    # Twice what fills the link, so that ACKs may come late and in batches.
    window = 2 * (rate * scale.time(4 * LINK_DELAY_S) // 10**9 + (ack_every + 2 * batch + 8) * mtu)
    longest_rtt = Nanos(scenario.sites[site].gpus * window * 10**9 // rate)
    timeout = Nanos(100 * longest_rtt)  # nothing is lost here unless the server fails
    settings = RoceSettings(mtu, timeout, 7, ack_every, CNP_DSCP, None, window=Bytes(window))
    return Transport(0, False, settings, 1, (Lane(0, 0),), longest_rtt, Nanos(timeout << 9))


class TransportPlanner:
    """The planner of one workload's transport between two zones."""

    def __init__(self, ports: PlannedPorts, workload: str, one: Zone, other: Zone) -> None:
        scenario = self._scenario = ports.scenario
        self._ports, self._scale = ports, ports.scale
        self.sender = scenario.sender(workload, one, other)
        self.trips = round_trips(scenario, one, other)
        self._bounds = ports.bounds(self.sender, one, other)
        self._sending = scenario.senders[self.sender]
        self._path = ("workloads", *self.sender.split("."))
        self._lanes = self._deal_lanes(*sorted((one, other)))
        default = 1 if self._sending.sprays else len(self._lanes)
        self._streams = self._sending.parallel_streams or default
        if one.site != other.site and not self._sending.sprays:
            self._streams *= scenario.stand_in.streams
        self._detours = round_trips(scenario, one, other, detours=ports.detours)
        self._mtu = self._smallest_mtu(self._detours)
        self._on_gpu_network = one.network == GPU_NETWORK

    @property
    def _is_reordered(self) -> bool:
        """True if its packets may cross a switch that picks a port for each of them."""
        ports = (port for trip in self._detours for port in trip.ports)
        sites = (self._scenario.sites[name] for name in {port.site for port in ports})
        return self._on_gpu_network and any(site.routing == "adaptive" for site in sites)

    def warnings(self) -> Iterator[str]:
        """Warn of an MTU lowered for a detour, odd timeouts or retries, and too coarse a window."""
        if self._mtu < self._smallest_mtu(self.trips):
            yield (
                f"{self.sender} uses an MTU of {self._mtu} from the start, because a failure may "
                "reroute it over a DCI that allows no more."
            )
        trip_s, roce = min(trip.propagation_s for trip in self.trips), self._sending.roce
        if roce and roce.timeout and roce.timeout < trip_s:
            yield (
                f"The timeout of {self.sender}, {roughly(roce.timeout, 's')}, is shorter than its "
                f"round trip of {roughly(trip_s, 's')}, so it will resend needlessly, or give up."
            )
        if roce and roce.recovery == "go_back_n" and self._is_reordered:
            yield (
                f"Adaptive routing reorders the packets of {self.sender}, which go-back-N takes "
                "for loss. Remove its roce.recovery."
            )
        if uet := self._sending.uet:
            yield from self._uet_warnings(uet, trip_s)
        if roce and roce.retries > _MOST_RETRIES:
            yield (
                f"{self.sender} has {roce.retries} retries, but a NIC counts them in three bits, "
                f"so no real one makes more than {_MOST_RETRIES}."
            )
        if roce and roce.window and self._scale.shrink > 1:
            packets = self._scale.size(in_bytes(roce.window, self._scenario)) / self._mtu
            if packets < _COARSE_WINDOW_PACKETS:
                yield (
                    f"After shrinking, the window of {self.sender} is {packets:.1f} packets, "
                    f"{TOO_COARSE}. {self._scale.advice(packets / _COARSE_WINDOW_PACKETS)}"
                )

    def _uet_warnings(self, uet: UetKeys, trip_s: float) -> Iterator[str]:
        if uet.timeout and uet.timeout < trip_s:
            yield f"The timeout of {self.sender} is shorter than its round trip, so it will resend."
        span_bytes = frames.UET_MOST_PACKETS * frames.uet(self._mtu).payload_bytes
        bdp_bytes = max(trip.propagation_s * trip.bottleneck_bps / 8 for trip in self.trips)
        job = self._scenario.workloads[self.sender.partition(".")[0]]
        if bdp_bytes > span_bytes * self._streams and not job.rank_request():
            yield (
                f"A connection of {self.sender} can have {roughly(span_bytes, 'B')} under way, "
                f"and its path holds {roughly(bdp_bytes, 'B')}. To fill it with one flow, raise "
                f"uet.connections to {math.ceil(bdp_bytes / span_bytes)}."
            )

    def _deal_lanes(self, *ends: Zone) -> tuple[Lane, ...]:
        """Pair the two zones' planes one to one, or evenly if their numbers of planes differ."""
        own = [
            phase.classes.by_name[name].pin
            for phase in self._ports.phases
            for name in phase.classes.data_classes[self.sender]
        ]
        near, far = (
            sorted({plane for pin in own for plane in pins.planes(self._scenario, pin, zone)})
            for zone in ends
        )
        turns = range(math.lcm(len(near), len(far)))
        return tuple(Lane(near[turn % len(near)], far[turn % len(far)]) for turn in turns)

    def _smallest_mtu(self, trips: Sequence[RoundTrip]) -> int:
        return min(trip.mtu for trip in trips)

    def transport(self) -> Transport:
        """Make the transport, with timeouts that outlast full queues and pauses on its paths."""
        longest_rtt, first, later, timeout, _ = self._bounds
        settings: RoceSettings | TcpSettings
        changing: tuple[Nanos, ...]
        if roce := self._sending.roce:
            own = self._waits(roce, first)
            settings = self._roce(roce, own)
            slowest = settings.dcqcn.min_rate if settings.dcqcn else float("inf")
            pause = max(timeout, settings.timeout, frame_time(self._scenario.frame_bytes, slowest))
            # Twice what the retries take, so that the retry limit gets to speak first.
            patience = max(pause << max(roce.retries, 7) + 2, 2 * own.give_up_after)
            changing = later if own.follows_path else ()
        elif uet := self._sending.uet:
            settings = self._uet(uet, first)
            patience, changing = 2 * settings.give_up_after, () if uet.timeout else later
        else:
            changing = ()
            port = self._sending.tcp.port if self._sending.tcp else None
            settings = TcpSettings(self._sending.cc, self._tcp_window(longest_rtt), self._mtu, port)
            patience = max(timeout, self._scale.time(TCP_MIN_TIMEOUT_S)) << 9
        dscp, ecn = self._ports.phases[0].classes.dscp_of[self.sender], self._sending.ecn
        return Transport(
            dscp, ecn, settings, self._streams, self._lanes, longest_rtt, Nanos(patience), changing
        )

    def largest_batch(self) -> int:
        """Give the most packets that the sender's NIC may hand to the kernel at once.

        A RoCE NIC notices a loss up to one batch late, so a batch must be small beside all that is
        sent before a loss shows.
        """
        if not self._sending.roce:
            return LARGEST_BATCH
        packets = self._bounds.blind_bytes / self._scenario.frame_bytes
        return max(1, min(LARGEST_BATCH, int(packets / _BATCHES_PER_PIPE)))

    def _waits(self, roce: RoceKeys, outlasting_queues: Nanos) -> _Waits:
        style = roce.retransmission or ("backoff" if self._scenario.version == 1 else "adaptive")
        if style == "backoff" and not roce.timeout:
            return _Waits(outlasting_queues, follows_path=True)
        timeout = max(self._scale.time(roce.timeout or _NCCL_TIMEOUT_S), Nanos(1))
        if timeout * max(roce.retries, 1) > LONGEST_TIMEOUT:
            raise Problem((*self._path, "roce", "timeout"), "it is years long", "Lower it.")
        if style == "adaptive":
            in_all = Nanos(timeout * max(roce.retries, 1))
            return _Waits(min(outlasting_queues, timeout), timeout, in_all, follows_path=True)
        return _Waits(timeout, timeout if style == "fixed" else LONGEST_TIMEOUT)

    def _roce(self, roce: RoceKeys, waits: _Waits) -> RoceSettings:
        path_mtu, window, ack_every = frames.path_mtu(self._mtu), None, roce.ack_every
        if roce.window:
            window = self._scale.size(in_bytes(roce.window, self._scenario) / self._streams)
            if window < path_mtu:
                raise Problem(
                    (*self._path, "roce", "window"),
                    "it leaves less than one packet for each queue pair",
                    f"Make it at least {path_mtu * self._streams * self._scale.shrink:.0f}B.",
                )
            # What waits for an ACK takes up window, so it must not grow as packets stand for more.
            same_bytes = math.ceil(ack_every / self._scale.shrink)
            ack_every = min(ack_every, max(same_bytes, window // path_mtu // _ACKS_PER_WINDOW))
        keys = self._sending.swift
        swift = self._controls(path_mtu).swift(keys) if keys else None
        if swift:  # each ACK is a sample of the delay
            ack_every = min(ack_every, math.ceil(roce.ack_every / self._scale.shrink))
        shortest = self._scale.time(min(trip.propagation_s for trip in self.trips))
        reordered, queues = self._is_reordered, self._bounds.longest_rtt - shortest
        return RoceSettings(
            path_mtu=path_mtu,
            swift=swift,
            reordering=Nanos(queues * reordered),
            timeout=waits.timeout,
            longest_timeout=waits.longest_timeout,
            give_up_after=waits.give_up_after,
            control=self._scenario.controls.get(self.sender),
            retries=roce.retries,
            ack_every=ack_every,
            cnp_dscp=CNP_DSCP,
            dcqcn=self._dcqcn(self._sending.dcqcn) if self._sending.dcqcn else None,
            selective=roce.recovery == "selective_repeat" if roce.recovery else reordered,
            window=window,
            spray=roce.spray,
        )

    def _controls(self, payload_bytes: int) -> DelayControls:
        sprays = self._sending.sprays or self._is_reordered
        paths = self.trips, self._detours
        return DelayControls(self._scenario, self._scale, paths, payload_bytes, sprays=sprays)

    def _uet(self, uet: UetKeys, outlasting_queues: Nanos) -> RoceSettings:
        """REPS wants an ACK for every packet. It gives up when NCCL would."""
        scale, payload, phase = (
            self._scale,
            frames.uet(self._mtu).payload_bytes,
            self._ports.phases[0],
        )
        usual = 1 if uet.balance == "reps" else _UET_ACK_EVERY_BYTES / payload
        timeout = max(scale.time(uet.timeout), 1) if uet.timeout else outlasting_queues
        longest = Nanos(min(max(scale.time(_NCCL_TIMEOUT_S), timeout), LONGEST_TIMEOUT // 8))
        own = phase.classes.data_classes[self.sender]
        queues = (q for trip in self.trips for port in trip.ports for q in phase.queues[port])
        trims = any(queue.trims for queue in queues if queue.name in own)
        return RoceSettings(
            path_mtu=payload,
            timeout=Nanos(timeout),
            longest_timeout=longest,
            give_up_after=Nanos(_MOST_RETRIES * longest),
            retries=_MOST_RETRIES,
            ack_every=math.ceil((uet.ack_every or usual) / scale.shrink),
            cnp_dscp=CNP_DSCP,
            dcqcn=None,
            selective=True,
            spray=self._sending.sprays,
            uet=UetSettings(
                balance=uet.balance,
                freeze=scale.time(_REPS_FREEZE_S),
                span=max(scale.size(frames.UET_MOST_PACKETS * payload), Bytes(payload)),
                nscc=self._controls(payload).nscc(uet, trims=trims)
                if self._sending.cc == "nscc"
                else None,
            ),
        )

    def _tcp_window(self, longest_rtt: Nanos) -> Bytes:
        """Queues may never fill, so under a forced dilation the run checks its own round trip."""
        if longest_rtt > LONGEST_TCP_RTT and not is_forced(self._scenario, self._scale):
            raise TooDilated(
                LONGEST_TCP_RTT / longest_rtt,
                (*self._path, "transport"),
                f"with full queues its round trip could take {longest_rtt / 1e9:.0f} s in the "
                "emulation, and the kernel's TCP cannot wait that long",
                "Raise scale.shrink, lower scale.dilation, or use smaller buffers.",
            )
        rate = self._scale.rate(
            max(p.rate_bps for t in self.trips for p in t.ports if p.role == "nic")
        )
        # Recovery holds two windows, and the kernel counts its own overhead against the buffer.
        return Bytes(min(round(4 * rate * longest_rtt / 1e9) + 2**22, _LARGEST_TCP_WINDOW))

    def _dcqcn(self, dcqcn: DcqcnKeys) -> DcqcnSettings:
        scale, connectx = self._scale, self._scenario.version > 1 and dcqcn.preset == "nvidia"
        default_cut_s = _CONNECTX_CUT_INTERVAL_S if connectx else 0
        return DcqcnSettings(
            g=dcqcn.g,
            cnp_interval=scale.time(dcqcn.cnp_interval),
            alpha_timer=max(scale.time(dcqcn.alpha_timer), Nanos(1)),
            increase_timer=max(scale.time(dcqcn.increase_timer), Nanos(1)),
            byte_counter=max(scale.size(in_bytes(dcqcn.byte_counter, self._scenario)), Bytes(1)),
            fast_recovery_steps=dcqcn.fast_recovery_steps,
            additive_increase=scale.exact_rate(dcqcn.additive_increase),
            hyper_increase=scale.exact_rate(dcqcn.hyper_increase),
            min_rate=scale.exact_rate(dcqcn.min_rate),
            max_cut=dcqcn.max_cut,
            clamp_target=dcqcn.clamp_target,
            cut_interval=scale.time(
                default_cut_s if dcqcn.cut_interval is None else dcqcn.cut_interval
            ),
            cnps_per_port=dcqcn.cnp_scope == "port" if dcqcn.cnp_scope else connectx,
        )
