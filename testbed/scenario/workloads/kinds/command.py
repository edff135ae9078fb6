"""`kind: command`: a user's own program, run on one host.

`scenario.catalogue` finds this kind, and the planner uses it through `base.Workload`.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from testbed.contract.jobs import CommandJob, Step
from testbed.contract.scale import Nanos, Scale
from testbed.scenario.endpoints import Pair, Sites, Zone, network_of, select, zone_of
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
)
from testbed.scenario.workloads.sending import Sending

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
    host: str = Field(examples=["east/0"])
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

    def program_hosts(self, sites: Sites, path: KeyPath) -> ProgramHosts:
        texts = [("host", self.host), *(("run", t) for t, site in self.mentions() if site in sites)]
        chosen = [(key, select(text, sites, (*path, key))) for key, text in texts]
        for (key, text), (_, selection) in zip(texts, chosen, strict=True):
            if len(selection) > 1:
                raise Problem((*path, key), f"'{text}' is {len(selection)} hosts", "Name one.")
        host, *others = (end for _, selection in chosen for end in selection)
        return ProgramHosts(network_of(chosen, self.network, sites, path), host, others)

    def zones(self, context: Context) -> list[tuple[Zone, Zone]]:
        network, host, others = _hosts(context)
        far = dict.fromkeys(zone_of(end, network) for end in others or [host])
        return [(zone_of(host, network), zone) for zone in far]

    def sample_pairs(self, context: Context, sort_of: SortOf) -> Iterable[Pair]:
        _, host, others = _hosts(context)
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

    def job(self, context: Context, builder: JobBuilder) -> CommandJob:
        (network, host, others), scale = _hosts(context), builder.scale
        own = builder.bond(host, network)

        def address(found: re.Match[str]) -> str:
            if found[2] not in context.sites:
                return found[0]
            (end,) = select(found[1], context.sites, ())
            bond = builder.bond(end, network)
            port = 0 if bond == own else builder.peer(host, end, network).lane.destination
            return builder.address(bond, port)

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


def _hosts(context: Context) -> ProgramHosts:
    assert context.hosts
    return context.hosts
