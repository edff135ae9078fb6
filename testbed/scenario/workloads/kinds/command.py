"""`kind: command`: a user's own program, run on one host or on each of a job's ranks.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from testbed.contract.jobs import CommandJob, Job, RankedCommandJob, Step
from testbed.contract.scale import Nanos, Scale
from testbed.scenario.endpoints import Endpoint, Gpu, Pair, Sites, Zone, network_of, select, zone_of
from testbed.scenario.fields import Dscp, Name, NetworkName, Period
from testbed.scenario.problems import KeyPath, Problem, suggest
from testbed.scenario.workloads.base import (
    Context,
    Figures,
    Headline,
    JobBuilder,
    Measured,
    ProgramHosts,
    SortOf,
    Workload,
    two_of_each_sort,
)
from testbed.scenario.workloads.placement import RankRequest
from testbed.scenario.workloads.ranked import Ranks
from testbed.scenario.workloads.sending import Sending

_FIRST_MASTER_PORT = 29500
_DEFAULT_TIMEOUT = Nanos(60 * 10**9)
_MENTION = re.compile(r"(?<!\$)\{(([A-Za-z][\w-]*)/[\w*/-]+)\}", re.ASCII)


def _check_characters(text: str) -> None:
    if found := re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
        what = "a null character" if found[0] == "\0" else f"half a character, {found[0]!r}"
        raise ValueError(f"a program cannot be given {what}. Remove it.")


class Command(Workload):
    """A program such as iperf3, whose arguments may name other hosts as `{west/0}`."""

    runs_program = True
    endings = ("timeout", "duration", "until")
    path_keys: ClassVar = {"directory": "."}

    kind: Literal["command"]
    host: str | None = None
    ranks: Ranks | None = None
    run: str | list[str] = Field(examples=["ping -c 3 {west/0}"])
    directory: str
    """The program's working directory.

    The loader makes it absolute, so that a saved scenario means the same anywhere.
    """
    network: NetworkName | None = None
    timeout: Period | None = None
    duration: Period | None = None
    until: Name | None = None
    traffic_class: Name | None = Field(None, alias="class")
    dscp: Dscp | None = None

    @field_validator("run", mode="before")
    @classmethod
    def _text_or_words(cls, given: Any) -> Any:
        words = given if isinstance(given, list) else [given]
        if not all(isinstance(word, str) for word in words):
            raise ValueError('this takes text, or a list of words. Quote such as "{west/0}".')
        if not (words and words[0]):
            raise ValueError("it is empty. Name a program.")
        for word in words:
            _check_characters(word)
        return given

    @field_validator("directory")
    @classmethod
    def _a_path(cls, given: str) -> str:
        _check_characters(given)
        return given

    @model_validator(mode="after")
    def _one_way_to_end(self) -> Self:
        given = [key for key in self.endings if getattr(self, key) is not None]
        if given[1:]:
            raise Problem((given[1],), f"it has {' and '.join(given)}", "Give at most one of them.")
        return self

    @model_validator(mode="after")
    def _one_place_to_run(self) -> Self:
        if self.host is None and self.ranks is None:
            raise Problem((), "'host' is missing", "Add it, as in host: east/0, or add ranks: all.")
        if self.host is not None and self.ranks is not None:
            raise Problem(("ranks",), "host already says where it runs", "Keep one of the two.")
        return self

    def rank_request(self) -> RankRequest | None:
        return None if self.ranks is None else RankRequest(self.ranks, None, None)

    @property
    def serves(self) -> bool:
        """True if the lab stops the program, as it must a server, instead of waiting for it."""
        return bool(self.duration or self.until)

    @property
    def sending(self) -> Sending:
        """The kernel's TCP with its defaults, which is what the planner allows for."""
        keys = {"class": self.traffic_class, "dscp": self.dscp}
        return Sending.model_validate(keys | {"transport": "tcp", "cc": "cubic"})

    def mentions(self) -> list[tuple[str, str]]:
        """List all that looks like an endpoint in braces, each with its site."""
        return _MENTION.findall(self.run if isinstance(self.run, str) else " ".join(self.run))

    @property
    def awaited(self) -> str | None:
        return self.until

    @property
    def may_be_staggered(self) -> bool:
        """True unless it is a server that names no host, which must not start after its clients."""
        return not self.serves or bool(self.mentions())

    def program_hosts(self, sites: Sites, gpus: Sequence[Gpu], path: KeyPath) -> ProgramHosts:
        texts = [("ranks", str(gpu)) for gpu in gpus] or [("host", str(self.host))]
        texts += (("run", text) for text, site in self.mentions() if site in sites)
        chosen = [(key, select(text, sites, (*path, key))) for key, text in texts]
        for (key, text), (_, selection) in zip(texts, chosen, strict=True):
            if len(selection) > 1:
                raise Problem((*path, key), f"'{text}' is {len(selection)} hosts", "Name one.")
        host, *others = (end for _, selection in chosen for end in selection)
        return ProgramHosts(network_of(chosen, self.network, sites, path), host, others)

    def zones(self, context: Context) -> list[tuple[Zone, Zone]]:
        network, host, others = _hosts(context)
        far = dict.fromkeys(zone_of(end, network) for end in others or [host])
        near = dict.fromkeys(zone_of(end, network) for end in [host, *context.gpus])
        pairs = {frozenset(pair): pair for pair in itertools.product(near, far)}
        return list(pairs.values())

    def sample_pairs(self, context: Context, sort_of: SortOf) -> Iterable[Pair]:
        _, host, others = _hosts(context)
        if context.gpus:
            return itertools.permutations(two_of_each_sort([host, *others], sort_of), 2)
        return [(host, other) for other in others]

    def check(self, context: Context, scale: Scale) -> Iterable[str]:
        if not Path(self.directory).is_dir():
            cause = f"there is no directory {self.directory}"
            raise Problem((*context.path, "directory"), cause, "Check the path.")
        return [
            f"{context.name} gets {{{text}}} as it stands, because there is no site '{site}'. "
            + suggest(site, context.sites)
            for text, site in self.mentions()
            if site not in context.sites
        ]

    def emulated_bytes(
        self, context: Context, scale: Scale, steps: Sequence[Step], slowest_bps: float
    ) -> float:
        return 0

    def job(self, context: Context, builder: JobBuilder) -> Job:
        if not context.gpus:
            return self._on(_hosts(context).host, context, builder)
        members = tuple(
            dataclasses.replace(
                self._on(gpu, context, builder),
                name=f"{context.name}/rank{rank}",
                variables=tuple(_variables(rank, context, builder).items()),
            )
            for rank, gpu in enumerate(context.gpus)
        )
        return RankedCommandJob(
            name=context.name, start=builder.start, until=self.until, members=members
        )

    def _on(self, host: Endpoint, context: Context, builder: JobBuilder) -> CommandJob:
        (network, first, company), scale = _hosts(context), builder.scale
        own, others = builder.bond(host, network), [e for e in (first, *company) if e != host]

        def address(found: re.Match[str]) -> str:
            if found[2] not in context.sites:
                return found[0]
            (end,) = select(found[1], context.sites, ())
            return _address(host, end, network, builder)

        words = ["/bin/sh", "-c", self.run] if isinstance(self.run, str) else self.run
        timeout = max(scale.time(self.timeout), Nanos(1)) if self.timeout else _DEFAULT_TIMEOUT
        return CommandJob(
            name=context.name,
            start=builder.start,
            duration=max(scale.time(self.duration), Nanos(1)) if self.duration else None,
            until=self.until,
            host=own,
            arguments=tuple(_MENTION.sub(address, word) for word in words),
            directory=self.directory,
            timeout=None if self.serves else timeout,
            peers=tuple(builder.peer(host, end, network) for end in others or [host]),
        )

    def demand(self, context: Context) -> None:
        return None

    def figures(self, context: Context, measured: Measured) -> Figures:
        return measured.program()

    def headline(self, context: Context) -> Headline:
        """Judge a program by its time, except a server, whose time is neither good nor bad."""
        return Headline(lower_is_better=None if self.serves else True)


def _address(host: Endpoint, other: Endpoint, network: str, builder: JobBuilder) -> str:
    """Give the address by which a program on one host reaches another."""
    bond = builder.bond(other, network)
    is_own = bond == builder.bond(host, network)
    return builder.address(
        bond, 0 if is_own else builder.peer(host, other, network).lane.destination
    )


def _variables(rank: int, context: Context, builder: JobBuilder) -> dict[str, str]:
    """Give what `torchrun` would. Each GPU is a host here, so a server's ranks share no memory."""
    gpus, network = context.gpus, _hosts(context).network
    jobs = [name for name, workload in context.workloads.items() if workload.runs_program]
    server = [gpu for gpu in gpus if gpu[:2] == gpus[rank][:2]]
    values = {
        "RANK": rank,
        "WORLD_SIZE": len(gpus),
        "LOCAL_RANK": server.index(gpus[rank]),
        "LOCAL_WORLD_SIZE": len(server),
        "MASTER_ADDR": _address(gpus[rank], gpus[0], network, builder),
        "MASTER_PORT": _FIRST_MASTER_PORT + jobs.index(context.name),
        "OMP_NUM_THREADS": 1,
    }
    return {name: str(value) for name, value in values.items()}


def _hosts(context: Context) -> ProgramHosts:
    assert context.hosts
    return context.hosts
