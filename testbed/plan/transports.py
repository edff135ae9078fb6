"""Each workload's transport settings, with timers and buffers sized for its paths."""

from collections.abc import Mapping

from testbed.plan.classes import CNP_DSCP, Classes
from testbed.plan.model import DcqcnSettings, Queue, RoceSettings, TcpSettings, Transport
from testbed.plan.paths import RoundTrip, round_trips
from testbed.plan.ports import PortKind, in_bytes
from testbed.plan.scale import Bytes, Nanos, Scale, frame_time
from testbed.scenario.model import Scenario
from testbed.scenario.problems import Problem
from testbed.scenario.transports import Dcqcn

TCP_MIN_TIMEOUT_S = 5e-3

_PATH_MTUS = (4096, 2048, 1024, 512, 256)
_ROCE_HEADER_BYTES = 60  # IP, UDP, BTH, RETH and ICRC
_TIMEOUT_MARGIN = 1.25
_LARGEST_BATCH = 16
_BATCHES_PER_PIPE = 32
_LARGEST_TCP_WINDOW = 2**30 - 2**20
_LONGEST_TCP_RTT_NS = 30 * 10**9  # the kernel's timeout stops growing at 120 s


class TransportPlanner:
    def __init__(
        self,
        scenario: Scenario,
        classes: Classes,
        scale: Scale,
        queues: Mapping[PortKind, tuple[Queue, ...]],
        workload: str,
    ) -> None:
        self._scenario = scenario
        self._scale = scale
        self._queues = queues
        self._name = workload
        self._workload = scenario.workloads[workload]
        self._dscp = classes.dscp_of[workload]
        self._index = list(classes.by_name).index(classes.class_of[workload])
        self.trips = round_trips(scenario, workload)

    def transport(self) -> Transport:
        longest_rtt = Nanos(max(map(self._longest_rtt, self.trips)))
        timeout = Nanos(round(longest_rtt * _TIMEOUT_MARGIN))
        settings: RoceSettings | TcpSettings
        if roce := self._workload.roce:
            dcqcn = self._workload.dcqcn
            settings = RoceSettings(
                path_mtu=next(
                    m for m in _PATH_MTUS if m + _ROCE_HEADER_BYTES <= self._scenario.mtu
                ),
                timeout=self._scale.time(roce.timeout) if roce.timeout else timeout,
                retries=roce.retries,
                ack_every=roce.ack_every,
                cnp_dscp=CNP_DSCP,
                dcqcn=self._dcqcn(dcqcn) if dcqcn else None,
            )
            slowest = settings.dcqcn.min_rate if settings.dcqcn else float("inf")
            pause = max(timeout, settings.timeout, frame_time(self._scenario.frame_bytes, slowest))
            # Twice what the retries take, so that the retry limit gets to speak first.
            patience = pause << max(roce.retries, 7) + 2
        else:
            settings = TcpSettings(self._workload.cc, self._tcp_window(longest_rtt))
            patience = max(timeout, self._scale.time(TCP_MIN_TIMEOUT_S)) << 9
        return Transport(self._dscp, self._workload.ecn, settings, longest_rtt, Nanos(patience))

    def largest_batch(self) -> int:
        """A RoCE NIC notices a loss up to one batch late, which must be little beside the pipe."""
        pipe_bytes = min(map(self._bytes_sent_before_a_loss_shows, self.trips))
        packets = pipe_bytes / self._scenario.frame_bytes
        return max(1, min(_LARGEST_BATCH, int(packets / _BATCHES_PER_PIPE)))

    def _bytes_sent_before_a_loss_shows(self, trip: RoundTrip) -> float:
        limits = [self._queues[port][self._index].limit for port in trip.ports]
        full_queue = 0 if trip.lossy else min(limit for limit in limits if limit)
        return self._scale.size(trip.bottleneck_bps / 8 * trip.propagation_s) + full_queue

    def _longest_rtt(self, trip: RoundTrip) -> int:
        return self._scale.time(trip.propagation_s) + sum(map(self._longest_wait, trip.ports))

    def _longest_wait(self, port: PortKind) -> int:
        """To drain the whole port, or this class at its own share, whichever takes longer."""
        queues, rate = self._queues[port], self._scale.rate(port.rate_bps)
        own = queues[self._index]
        weights = [queue.weight for queue in queues if not queue.strict]
        share = 1 if own.strict else own.weight / sum(weights)
        own_rate = min(rate * share, own.cap or rate)
        drain_s = max(sum(queue.limit or 0 for queue in queues) / rate, (own.limit or 0) / own_rate)
        return round(drain_s * 1e9) + 2 * frame_time(self._scenario.frame_bytes, own_rate)

    def _tcp_window(self, longest_rtt: Nanos) -> Bytes:
        if longest_rtt > _LONGEST_TCP_RTT_NS:
            raise Problem(
                ("workloads", self._name, "transport"),
                f"with full queues its round trip could take {longest_rtt / 1e9:.0f} s in the "
                "emulation, and the kernel's TCP cannot wait that long",
                "Raise scale.shrink, or use smaller buffers.",
            )
        rate = self._scale.rate(
            max(p.rate_bps for t in self.trips for p in t.ports if p.role == "nic")
        )
        # Recovery holds two windows, and the kernel counts its own overhead against the buffer.
        return Bytes(min(round(4 * rate * longest_rtt / 1e9) + 2**22, _LARGEST_TCP_WINDOW))

    def _dcqcn(self, dcqcn: Dcqcn) -> DcqcnSettings:
        scale = self._scale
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
        )
