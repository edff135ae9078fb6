"""The kernel cache, tried on a source tree whose "build" takes no time."""

import re
import signal
import subprocess
import tarfile
import time

import pytest

import testbed
from testbed.engines import kernel, uml
from tests.scenarios import FABRICLAB

MAKEFILE = """\
kernelversion:
\t@echo {version}
allnoconfig:
\tgrep -v {without} $(KCONFIG_ALLCONFIG) >.config
modules:
linux:
\techo started >>{home}/builds
\twhile [ -e {home}/hold ]; do sleep 0.05; done
\techo {version} >linux
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def source(version="7.1.0", without="NOTHING"):
        tree = tmp_path / f"linux-{version}"
        (tree / "arch/um").mkdir(parents=True)
        (tree / "Kconfig").touch()
        (tree / "Makefile").write_text(
            MAKEFILE.format(version=version, without=without, home=tmp_path)
        )
        with tarfile.open(f"{tree}.tar.gz", "w:gz") as archive:
            archive.add(tree, tree.name)
        return tmp_path / f"{tree.name}.tar.gz"

    return source


def builds(tmp_path):
    return (
        (tmp_path / "builds").read_text().count("started") if (tmp_path / "builds").exists() else 0
    )


def start_held_build(tmp_path, tarball):
    (tmp_path / "hold").touch()
    before = builds(tmp_path)
    process = subprocess.Popen([FABRICLAB, "kernel", "--source", tarball], stdout=subprocess.PIPE)
    while builds(tmp_path) == before:
        assert process.poll() is None
        time.sleep(0.02)
    return process


def test_a_warm_start_builds_and_downloads_nothing(source, tmp_path, monkeypatch):
    first, second = source("7.1.0"), source("6.12.3")
    assert kernel.get(first).has_seccomp
    assert not kernel.get(second).has_seccomp
    monkeypatch.setenv("PATH", "")
    assert kernel.get().path.read_text() == "6.12.3\n"
    assert kernel.get(first) == kernel.get()
    assert builds(tmp_path) == 2


def test_another_configuration_is_another_kernel(source, tmp_path, monkeypatch):
    tarball = source()
    old = kernel.get(tarball)
    (tmp_path / "other.config").write_text("CONFIG_OTHER=y\n")
    monkeypatch.setattr(kernel, "_CONFIG", tmp_path / "other.config")
    assert kernel.get(tarball).path != old.path


def test_simultaneous_builds_make_one_kernel(source, tmp_path):
    tarball = source()
    with start_held_build(tmp_path, tarball) as first:
        second = kernel.get(tarball, lambda stage, _: (tmp_path / "hold").unlink())
        assert first.stdout.read().decode().strip() == str(second.path)
    assert builds(tmp_path) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.thorough
def test_an_interrupted_build_leaves_nothing_that_counts(source, tmp_path, number):
    tarball = source()
    with start_held_build(tmp_path, tarball) as process:
        process.send_signal(number)
    (tmp_path / "hold").unlink()
    assert kernel.get(tarball).path.read_text() == "7.1.0\n"
    assert builds(tmp_path) == 2
    assert not list(kernel.cache_directory().glob("kernels/build-*"))


def test_unfit_source_is_refused_with_the_reason(source, tmp_path):
    with pytest.raises(testbed.InputError, match=r"6\.1\.0 is too old"):
        kernel.get(source("6.1.0"))
    with pytest.raises(testbed.RunError, match="does not offer CONFIG_NET_SCH_NETEM=y"):
        kernel.get(source(without="NETEM"))
    (tmp_path / "page.html").write_text("<html>")
    with pytest.raises(testbed.InputError, match="cannot unpack"):
        kernel.get(tmp_path / "page.html")


@pytest.mark.parametrize(
    ("console", "cause"),
    [
        (
            "Checking that ptrace can change system call numbers...PTRACE_TRACEME failed",
            "allows neither",
        ),
        ("userspace - ptrace set fp regs failed, errno = 14", "on this processor"),
        ("Checking ptrace...OK\nKernel panic - not syncing: Out of memory", "out of memory"),
        ("Checking ptrace...OK\nsomething new", "last words:\n.*\nsomething new"),
    ],
)
def test_a_guest_that_cannot_run_is_explained(tmp_path, console, cause):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/guest.log").write_text(console)
    assert re.search(cause, object.__new__(uml.Uml).diagnose(tmp_path))
