"""A user's own program, run on one host."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from testbed.scenario.endpoints import Endpoint, Sites, network_of, select
from testbed.scenario.fields import Dscp, Model, Name, NetworkName, Period, Time
from testbed.scenario.problems import KeyPath, Problem
from testbed.scenario.workloads.sending import Sending

_MENTION = re.compile(r"(?<!\$)\{(([A-Za-z][\w-]*)/[\w*/-]+)\}", re.ASCII)


def _check_characters(text: str) -> None:
    if found := re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
        what = "a null character" if found[0] == "\0" else f"half a character, {found[0]!r}"
        raise ValueError(f"a program cannot be given {what}. Remove it.")


class Command(Model):
    endings: ClassVar[tuple[str, str, str]] = ("timeout", "duration", "until")
    dci: ClassVar[None] = None

    kind: Literal["command"]
    host: str = Field(examples=["east/0"])
    run: str | list[str] = Field(examples=["ping -c 3 {west/0}"])
    directory: str
    """The loader makes it absolute, so that a saved scenario means the same anywhere."""
    network: NetworkName | None = None
    start: Time = 0.0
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
        """Whether the lab stops it."""
        return bool(self.duration or self.until)

    @property
    def sending(self) -> Sending:
        """What the planner allows for: the kernel's TCP, as it is unless a program says more."""
        keys = {"class": self.traffic_class, "dscp": self.dscp}
        return Sending.model_validate(keys | {"transport": "tcp", "cc": "cubic"})

    def mentions(self) -> list[tuple[str, str]]:
        """All that looks like an endpoint in braces, each with its site."""
        return _MENTION.findall(self.run if isinstance(self.run, str) else " ".join(self.run))

    def ends(self, sites: Sites, path: KeyPath = ()) -> tuple[str, list[Endpoint]]:
        """Its network, and its own host followed by those that it names."""
        texts = [("host", self.host), *(("run", t) for t, site in self.mentions() if site in sites)]
        chosen = [(key, select(text, sites, (*path, key))) for key, text in texts]
        for (key, text), (_, selection) in zip(texts, chosen, strict=True):
            if len(selection) > 1:
                raise Problem((*path, key), f"'{text}' is {len(selection)} hosts", "Name one.")
        network = network_of(chosen, self.network, sites, path)
        return network, [end for _, selection in chosen for end in selection]

    def arguments(self, sites: Sites, address_of: Callable[[Endpoint], str]) -> tuple[str, ...]:
        def address(found: re.Match[str]) -> str:
            return address_of(*select(found[1], sites, ())) if found[2] in sites else found[0]

        words = ["/bin/sh", "-c", self.run] if isinstance(self.run, str) else self.run
        return tuple(_MENTION.sub(address, word) for word in words)
