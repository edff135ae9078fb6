"""Runs many resolved scenarios, here or on a dask cluster, without repeating a finished one.

`batch.compare`, `batch.sweep` and `evidence.studies.study` call it.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import io
import os
import platform
import re
import subprocess
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from testbed import runner
from testbed.batch import shelf
from testbed.engines import base, choice
from testbed.scenario.load import Draft, dump
from testbed.scenario.model import Scenario
from testbed.support import parallel, scratch
from testbed.support.cache import cache_directory
from testbed.support.errors import InputError, RunError
from testbed.support.progress import Progress, silent
from testbed.support.sources import PACKAGES

_STAGE = "Running"
_CONNECT_S = 15
_proven: list[str] = []  # the engine, once one has started
_SHAPING_PACKAGES = ("os-ken", "mininet", "scapy", "networkx", "numpy", "pandas")
_SOURCE_SUFFIXES = (".py", ".c", ".h", ".config", ".patch")


def run_all(
    scenarios: Mapping[str, Scenario], directory: Path, scheduler: str | None, progress: Progress
) -> dict[str, str]:
    """Put each scenario's run in `directory`, under its name, and give the errors by name."""
    texts = {name: dump(scenario) for name, scenario in scenarios.items()}
    lasting = cache_directory() / "runs"
    try:
        lasting.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunError(f"Cannot keep runs in {lasting}: {error.strerror}.") from error
    with _cluster(scheduler) as client, scratch.directory(lasting) as passing:
        if client:
            source, kernel = client.submit(_fingerprint, pure=False).result()
            if source != _source_digest():
                raise RunError(f"The workers at {scheduler} have another version of fabriclab.")
        else:
            source, kernel = _fingerprint(progress)
        kept = {
            text: (lasting if scenarios[name].is_self_contained else passing)
            / hashlib.sha256(f"{source}\n{kernel}\n{text}".encode()).hexdigest()[:32]
            for name, text in texts.items()
        }
        missing = [text for text, place in kept.items() if not shelf.is_whole(place)]
        errors = dict(_execute(missing, kept, (source, kernel), client, progress))
        for name, text in texts.items():
            if text not in errors:
                shelf.copy(kept[text], directory / name)
    return {name: errors[text] for name, text in texts.items() if text in errors}


def _execute(
    texts: list[str],
    kept: Mapping[str, Path],
    fingerprint: tuple[str, str],
    client: Any,
    progress: Progress,
) -> Iterator[tuple[str, str]]:
    """Keeps each run as soon as it has finished. Gives the error of each that did not."""

    def keep(text: str, outcome: bytes | str) -> str | None:
        if isinstance(outcome, str):
            return outcome
        shelf.keep(outcome, kept[text])
        return None if shelf.is_whole(kept[text]) else f"Cannot keep it in {kept[text]}."

    def here(text: str, heed: Progress) -> str | None:
        return keep(text, _run_one(text, fingerprint, heed))

    if not client:
        tasks = {text: functools.partial(here, text) for text in texts}
        errors = parallel.run_all(tasks, _STAGE, progress) if tasks else {}
    else:
        from distributed import KilledWorker, as_completed

        futures = {client.submit(_run_one, text, fingerprint, pure=False): text for text in texts}
        errors = {}
        for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
            try:
                errors[futures[future]] = keep(futures[future], future.result())
            except KilledWorker:
                errors[futures[future]] = "Every worker that tried it died."
            progress(_STAGE, len(errors) / len(texts))
    return ((text, error) for text, error in errors.items() if error)


def _run_one(text: str, fingerprint: tuple[str, str], progress: Progress = silent) -> bytes | str:
    """The run directory as a tarball, so that no disk need be shared; or else the error."""
    try:
        if _fingerprint() != fingerprint:
            return "This worker has another version of fabriclab, of its kernel or of what it uses."
        with scratch.directory() as folder:
            (file := folder / "scenario.yaml").write_text(text, "utf-8")
            run = runner.Run(Draft(file), (), fingerprint[1].split()[0], "os-ken", folder / "run")
            packed = io.BytesIO()
            with tarfile.open(fileobj=packed, mode="w") as archive:
                archive.add(run.execute(progress).directory, "run")
            return packed.getvalue()
    except (InputError, RunError, OSError) as error:
        # The logs and any raw records went with the scratch directory.
        return re.split(rf"\n(?:The logs are in|{runner.RECORDS_KEPT})", str(error))[0]


def _fingerprint(progress: Progress = silent) -> tuple[str, str]:
    """What a result depends on, beside its scenario: our source, and what that runs on.

    Plug-ins and users' programs are no part of it, because a run that has any is never reused.
    """
    if not _proven:
        _proven.append(choice.proven(progress, []).name)
    engine = choice.KINDS[_proven[0]](progress)
    return _source_digest(), f"{engine.name} {engine.kernel} {_versions()}"


@functools.cache
def _versions() -> str:
    """Give the versions of Open vSwitch, of Python, and of the packages that shape a result."""
    found = [platform.python_version(), *map(importlib.metadata.version, _SHAPING_PACKAGES)]
    if switch := base.which("ovs-vswitchd"):
        told = subprocess.run([switch, "--version"], capture_output=True, errors="replace")
        found.append(told.stdout.partition("\n")[0])
    return " ".join(found)


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for package in PACKAGES:
        for file in sorted(package.rglob("*")):
            if file.suffix in _SOURCE_SUFFIXES:
                digest.update(os.fsencode(file.name) + file.read_bytes())
    return digest.hexdigest()


def check_scheduler(address: str | None) -> None:
    """Refuse a scheduler if its address is malformed or dask is not installed.

    Call it before a directory is made for the results.
    """
    if not address:
        return
    try:
        from distributed.comm.addressing import get_address_host_port
    except ImportError:
        raise RunError("--scheduler needs dask: install fabriclab's `cluster` extra.") from None
    try:
        get_address_host_port(address)
    except ValueError as error:
        raise InputError(f"A scheduler's address is like tcp://HOST:8786: {error}") from None


@contextlib.contextmanager
def _cluster(scheduler: str | None) -> Iterator[Any]:
    if not scheduler:
        yield None
        return
    from distributed import Client

    try:
        client: Any = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise RunError(f"There is no dask scheduler at {scheduler}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_S)
        except TimeoutError:
            raise RunError(f"The scheduler at {scheduler} has no workers.") from None
        yield client
