"""The parts of the module that need no kernel, built in user space under the sanitizers."""

import subprocess
from pathlib import Path

import pytest

from tests.scenarios import ROOT

HERE, KERNEL = Path(__file__).parent, ROOT / "testbed/kernel"
FLAGS = "-g -Wall -Wextra -Wno-unused-parameter -Werror -fno-sanitize-recover=all"


def driven(folder, *sources):
    """Yield a function that gives a driver one command, and returns the numbers of its answer.

    A bad access or an overflow ends the driver, and a leak fails it at the end.
    """
    program = folder / "driver"
    options = [*FLAGS.split(), "-fsanitize=address,undefined", f"-I{HERE}", f"-I{KERNEL}"]
    subprocess.run(["gcc", *options, *sources, "-lm", "-o", program], check=True)
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:

        def ask(command, *numbers):
            driver.stdin.write(" ".join([command, *map(str, map(int, numbers)), "\n"]).encode())
            driver.stdin.flush()
            answer = driver.stdout.readline()
            assert answer, "the driver has stopped"
            return list(map(int, answer.split()))

        yield ask
    assert driver.returncode == 0


@pytest.fixture(scope="package")
def library(tmp_path_factory):
    sources = [HERE / "driver.c", *KERNEL.glob("roce/*.c"), *KERNEL.glob("uet/*.c")]
    yield from driven(tmp_path_factory.mktemp("library"), *sources)


@pytest.fixture(scope="package")
def agenda(tmp_path_factory):
    sources = [HERE / "agenda_driver.c", *KERNEL.glob("agenda/*.c")]
    yield from driven(tmp_path_factory.mktemp("agenda"), *sources)
