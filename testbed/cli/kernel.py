"""The verb `kernel`, which builds, exports or imports the guest kernel. `cli.main` registers it."""

import platform
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import console
from testbed.support.errors import InputError, RunError


def kernel(
    source: Annotated[
        str | None,
        typer.Option(metavar="TARBALL|URL", help="Build this Linux, and use it from now on."),
    ] = None,
    sha256: Annotated[
        str | None, typer.Option(metavar="HEX", help="The source's checksum. A URL needs it.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also pack both for other machines.")
    ] = None,
    packed: Annotated[
        Path | None,
        typer.Option("--import", metavar="FILE", help="Use what --export packed, from now on."),
    ] = None,
) -> None:
    """Build the guest kernel if need be, and print its path."""
    from testbed.engines import kernel as kernels
    from testbed.engines import kernel_archive, module, upstream

    if source and packed:
        raise InputError("--source and --import each name a kernel. Remove one.")
    if sha256 is not None and not source:
        raise InputError("--sha256 is the checksum of --source. Add that, or remove it.")
    wanted = upstream.checked(source, sha256) if source else None
    if export:
        kernel_archive.refuse_if_taken(export)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise RunError("User Mode Linux needs Linux on x86-64. Other engines need no such kernel.")
    with console.progress() as progress:
        if packed:
            built = kernel_archive.unpack(packed, progress)
        elif wanted:
            built = kernels.get(wanted, progress)
        else:
            built = kernel_archive.ready_made_or_built(progress)
        try:
            qdisc = module.get(built, progress)
        except RunError as error:
            if export:
                raise
            console.warn([f"Only stock queues and the Python NIC will work. {error}"])
        if export:
            kernel_archive.pack(built, qdisc, export)
    if not built.is_patched:
        console.warn([f"Our patch does not fit Linux {built.version}, so runs will be dilated."])
    elif not built.is_tested:
        console.warn(
            [f"fabriclab was not tested on Linux {built.version}. `fabriclab validate` checks it."]
        )
    if export:
        console.say(f"Wrote {export}.", stderr=True)
    console.say(str(built.path))
