"""The benchmarks and the command that runs them, which `scripts/benchmark` starts.

Each benchmark gives rows of: what was timed, our figure and its ratio to the peer's or the
baseline, the peer's figure or the baseline, and the target.
"""

import functools
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

import typer

from benchmarks import ours, peers, scenarios
from testbed.cli import console
from testbed.evidence.claims.claim import Keys
from testbed.scenario.problems import suggest
from testbed.support.errors import RunError
from testbed.support.processes import supervised
from testbed.support.units import roughly

_Figure = TypeVar("_Figure")
_GB = 10**9


class BenchmarkRow(NamedTuple):
    """One line of the table that is printed."""

    what: str
    figure: str
    against: str
    target: str
    met: bool | None
    """True if the target was met, false if it was missed, and None if it was not judged."""


class Bench:
    """The benchmarks. Each public method runs one and yields its rows."""

    def __init__(self, repeats: int, htsim: dict[str, Path]) -> None:
        self._repeats, self._htsim = repeats, htsim

    def _median(self, run: Callable[[], _Figure], key: Callable[[_Figure], float]) -> _Figure:
        return sorted((run() for _ in range(self._repeats)), key=key)[self._repeats // 2]

    def _ours(self, scenario: Keys) -> ours.Timed:
        return self._median(lambda: ours.run(scenario), lambda timed: timed.traffic_s)

    @functools.cached_property
    def _permutation(self) -> ours.Timed:
        return self._ours(scenarios.permutation(128))

    def dumbbell(self) -> Iterator[BenchmarkRow]:
        """Time TCP and RoCE over a dumbbell, against ns-3's TCP."""
        with tempfile.TemporaryDirectory() as folder:
            program = peers.build_ns3(Path(folder))
            peer = self._median(lambda: peers.ns3(program, _GB), lambda run: run.traffic_s)
        tcp, roce = (
            self._ours(scenarios.tcp_dumbbell(_GB)),
            self._ours(scenarios.roce_dumbbell(_GB)),
        )
        peer_per_s = peer.data_packets / peer.traffic_s
        lead, roce_lead = peer.traffic_s / tcp.traffic_s, roce.packets_per_s / peer_per_s
        own_s = tcp.summary["workloads"]["w"]["time_s"]
        theirs = f"ns-3 {peer_per_s:,.0f}/s"
        yield BenchmarkRow("TCP dumbbell", f"{_rate(tcp)}: {lead:.1f}×", theirs, "6×", lead >= 6)
        yield BenchmarkRow(
            "  its transfer takes", f"{own_s:.1f} s", f"ns-3 {peer.time_s:.1f} s", "", None
        )
        figure = f"{_rate(roce)}: {roce_lead:.1f}×"
        yield BenchmarkRow("RoCE dumbbell with DCQCN", figure, theirs, "10×", roce_lead >= 10)

    def permutation(self) -> Iterator[BenchmarkRow]:
        """Time permutation traffic among 128 NICs, against htsim if the user has it."""
        what = "Permutation of 128 NICs"
        yield from self._beside_htsim(what, self._permutation, "htsim_roce", peers.htsim_roce)

    def uet(self) -> Iterator[BenchmarkRow]:
        """Time the permutation under Ultra Ethernet, against htsim if the user has it."""
        for ack_every, what in ((1, "UET permutation"), (4, "UET, an ACK for four packets")):
            own = self._ours(scenarios.uet_permutation(ack_every))
            run = functools.partial(peers.htsim_uec, ack_every=ack_every)
            yield from self._beside_htsim(what, own, "htsim_uec", run)

    def _beside_htsim(
        self, what: str, own: ours.Timed, name: str, run: Callable[[Path, int], peers.Simulated]
    ) -> Iterator[BenchmarkRow]:
        if not (program := self._htsim.get(name)):
            yield BenchmarkRow(what, _rate(own), f"no {name}", "1×", None)
            return
        peer = self._median(lambda: run(program, 128), lambda timed: timed.traffic_s)
        share, theirs = peer.traffic_s / own.traffic_s, peer.data_packets / peer.traffic_s
        yield BenchmarkRow(
            what, f"{_rate(own)}: {share:.2f}×", f"htsim {theirs:,.0f}/s", "1×", share >= 1
        )
        ends = (roughly(time_s, "s") for time_s in (own.summary["duration_s"], peer.time_s))
        yield BenchmarkRow("  its last flow takes", next(ends), f"htsim {next(ends)}", "", None)

    def cliffs(self) -> Iterator[BenchmarkRow]:
        """Time the traffic that is hardest on a NIC, against our own permutation."""
        usual = self._permutation
        for what, scenario in (
            ("All-to-all of 16 GPUs", scenarios.all_to_all()),
            ("64-to-1 incast under PFC", scenarios.paused_incast(64)),
            ("Sprayed permutation", scenarios.permutation(128, spray=True)),
            ("Adaptive permutation", scenarios.adaptive_permutation()),
            ("15-to-1 incast with trimming", scenarios.trimmed_incast()),
            ("Swift dumbbell", scenarios.swift_dumbbell(_GB)),
        ):
            own = self._ours(scenario)
            share = own.packets_per_s / usual.packets_per_s
            figure, against = (
                f"{_rate(own)}: {share:.2f}×",
                f"permutation {usual.packets_per_s:,.0f}/s",
            )
            yield BenchmarkRow(what, figure, against, "0.5×", share >= 0.5)

    def start(self) -> Iterator[BenchmarkRow]:
        """Time the start-up of 64 NICs against stock Mininet, and the smallest whole run."""
        own_s = self._ours(scenarios.permutation(64, 4096)).summary["wall_s"]["setup"]
        stock_s = statistics.median(peers.stock_mininet_s(64) for _ in range(self._repeats))
        figure, theirs = f"{own_s:.1f} s: {stock_s / own_s:.1f}×", f"Mininet {stock_s:.1f} s"
        yield BenchmarkRow("Start-up of 64 NICs", figure, theirs, "3×", stock_s >= 3 * own_s)
        least_s = self._ours(scenarios.roce_dumbbell(8192)).command_s
        yield BenchmarkRow("Smallest run", f"{least_s:.1f} s", "", "6 s", least_s < 6)

    def growth(self) -> Iterator[BenchmarkRow]:
        """Measure how time and memory grow with ten times the bytes, and ten times the NICs."""
        for what, make, size in (
            ("bytes", scenarios.roce_dumbbell, _GB // 5),
            ("NICs", scenarios.permutation, 32),
        ):
            small, large = self._ours(make(size)), self._ours(make(10 * size))
            times, traffic = large.command_s / small.command_s, large.traffic_s / small.traffic_s
            figure = f"{large.command_s:.1f} s: {times:.1f}×"
            yield BenchmarkRow(
                f"Ten times the {what}", figure, f"{small.command_s:.1f} s", "12×", times <= 12
            )
            figure = f"{large.traffic_s:.2f} s: {traffic:.1f}×"
            against = f"{small.traffic_s:.2f} s"
            yield BenchmarkRow("  the traffic alone", figure, against, "12×", traffic <= 12)
            more, less = (roughly(run.peak_bytes, "B") for run in (large, small))
            yield BenchmarkRow("  memory", more, less, "", None)

    def check(self) -> Iterator[BenchmarkRow]:
        """Time `fabriclab check` on large scenarios, against a tenth of each."""
        for what, make, count in (
            ("workloads", scenarios.many_workloads, 10_000),
            ("sites", scenarios.many_sites, 100),
            ("policy events", scenarios.many_policies, 1000),
        ):
            small_s, large_s = (
                self._median(functools.partial(ours.check_s, make(n)), float)
                for n in (count // 10, count)
            )
            figure, met = (
                f"{large_s:.1f} s: {large_s / small_s:.1f}×",
                large_s < min(5, 12 * small_s),
            )
            yield BenchmarkRow(
                f"Checking {count:,} {what}", figure, f"{small_s:.1f} s", "5 s, 12×", met
            )

    def repeat(self) -> Iterator[BenchmarkRow]:
        """Check that a run gives the same result on a fully loaded host as on an idle one."""
        scenario, spin = scenarios.roce_dumbbell(_GB // 5), [sys.executable, "-c", "while 1: pass"]
        idle = ours.run(scenario).summary
        with ExitStack() as load:
            for cpu in os.sched_getaffinity(0):
                load.enter_context(supervised(spin, cpu=cpu))
            loaded = ours.run(scenario).summary
        same = all(idle[key] == loaded[key] for key in ("workloads", "dci", "packets"))
        figure = "identical" if same else "different"
        yield BenchmarkRow("RoCE on a loaded host", figure, "an idle one", "identical", same)

    def scale(self) -> Iterator[BenchmarkRow]:
        """Measure the time and memory of an all-reduce over 1,024 NICs."""
        run = ours.run(scenarios.all_reduce(1024))
        figure = f"{run.command_s:.0f} s, {roughly(run.peak_bytes, 'B')}"
        met = run.command_s < 300 and run.peak_bytes < 8 * _GB
        yield BenchmarkRow("All-reduce of 1,024 NICs", figure, "", "300 s, 8 GB", met)


def _rate(run: ours.Timed) -> str:
    return f"{run.packets_per_s:,.0f} packets/s"


_ALL = ("dumbbell", "permutation", "uet", "cliffs", "start", "growth", "check", "repeat", "scale")


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(_ALL))] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Each figure is their median.")] = 3,
    htsim: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Your own htsim_roce.")
    ] = None,
    htsim_uec: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="By default, the one beside htsim_roce."),
    ] = None,
) -> None:
    """Time fabriclab beside its peers. Keep the machine idle meanwhile."""
    if unknown := set(names or ()) - set(_ALL):
        raise typer.BadParameter(f"There is no '{min(unknown)}'. {suggest(min(unknown), _ALL)}")
    given = {"htsim_roce": htsim, "htsim_uec": htsim_uec or (htsim and htsim.parent / "htsim_uec")}
    programs = {name: file for name, file in given.items() if file and file.exists()}
    bench, rows = Bench(repeats, programs), []
    try:
        for name in names or _ALL:
            console.say(f"Timing {name}...", stderr=True)
            rows += getattr(bench, name)()
    except RunError as error:
        console.say(f"error: {error}", "red", stderr=True)
        raise typer.Exit(1) from None
    finally:
        verdicts = {True: "met", False: "MISSED", None: ""}
        lines = ((*row[:-1], verdicts[row.met]) for row in rows)
        console.table(5, ("Benchmark", "fabriclab", "Against", "Target", ""), lines)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(main)
    app(prog_name="scripts/benchmark")
