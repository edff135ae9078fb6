"""Kernels from a URL and from another machine, on a source tree whose "build" takes no time."""

import functools
import hashlib
import http.server
import io
import shutil
import tarfile
import threading
from pathlib import Path

import pytest

from testbed.engines import kernel, kernel_archive, kernel_source, module, upstream
from testbed.support.errors import RunError
from tests.command import fabriclab

MAKEFILE = """\
kernelversion:
\t@echo 7.1.0
allnoconfig:
\tcp $(KCONFIG_ALLCONFIG) .config
linux:
\tprintf '#!/bin/sh\\necho $$COMPLAINT >&2; [ -z "$$COMPLAINT" ]' >linux
modules:
\t[ -z "$(M)" ] || echo qdisc >$(M)/sch_fabric.ko
"""


@pytest.fixture(autouse=True)
def sha256(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "teacher"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr("os.sync", lambda: None)
    Path("tree/arch/um").mkdir(parents=True)
    Path("tree/Kconfig").touch()
    Path("tree/Makefile").write_text(MAKEFILE)
    shutil.make_archive("linux", "gztar", ".", "tree")
    return hashlib.sha256(Path("linux.tar.gz").read_bytes()).hexdigest()


@pytest.fixture
def url(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/linux.tar.gz"
        server.shutdown()


@pytest.fixture
def packed(tmp_path, monkeypatch):
    """Exported, and then we are on a machine with no cache and no tools."""
    fabriclab("kernel", "--source", "linux.tar.gz", "--export", "packed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "student"))
    monkeypatch.setenv("PATH", "")
    return Path("packed")


def nothing_is_cached():
    return not list(kernel.cache_directory().glob("kernels/*/current"))


def test_a_url_is_downloaded_once(url, sha256):
    built = fabriclab("kernel", "--source", url, "--sha256", sha256.upper())
    Path("linux.tar.gz").unlink()
    assert fabriclab("kernel", "--source", url, "--sha256", sha256) == built
    assert (str(kernel.get().path), kernel.get().source) == (built.strip(), "linux.tar.gz")


def test_without_apt_the_source_comes_from_upstream(url, sha256, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "apt-get" else which(name))
    monkeypatch.setattr(upstream, "DEFAULT", upstream.Release(url, sha256))
    assert kernel.get().source == "linux.tar.gz"


def test_source_that_is_not_what_was_asked_for_is_not_built(url, sha256):
    for source, checksum, status, cause in [
        (url, "0" * 64, 1, f"has the SHA-256 {sha256}, not 000"),
        ("linux.tar.gz", "0" * 64, 2, f"has the SHA-256 {sha256}, not 000"),
        (url + "x", sha256, 1, "404"),
        (url, "abc", 2, "not 64 hexadecimal digits"),
    ]:
        assert cause in fabriclab("kernel", "--source", source, "--sha256", checksum, status=status)
    assert "needs its checksum" in fabriclab("kernel", "--source", url, status=2)
    assert "checksum of --source" in fabriclab("kernel", "--sha256", sha256, status=2)
    assert nothing_is_cached()


def test_an_imported_kernel_and_its_qdisc_need_no_tools(packed):
    assert "/student/" in fabriclab("kernel", "--import", packed)
    assert kernel.get().version == "7.1.0"
    assert module.get(kernel.get()).read_text() == "qdisc\n"
    assert "never overwrites" in fabriclab("kernel", "--export", packed, status=2)
    assert "cannot write" in fabriclab("kernel", "--export", "missing/packed", status=2)


def test_a_damaged_or_foreign_file_is_refused(packed):
    whole, empty = packed.read_bytes(), io.BytesIO()
    tarfile.open(fileobj=empty, mode="w:gz").close()
    wrong_crc = whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:]
    source = Path("linux.tar.gz").read_bytes()
    for data in (b"", b"<html>", whole[:-40], wrong_crc, source, empty.getvalue()):
        packed.write_bytes(data)
        assert "damaged, or not from" in fabriclab("kernel", "--import", packed, status=2)
    assert "cannot read" in fabriclab("kernel", "--import", "missing", status=2)
    assert nothing_is_cached()


def test_a_kernel_that_does_not_suit_is_refused(packed, monkeypatch):
    monkeypatch.setenv("COMPLAINT", "GLIBC_2.99 not found")
    assert "cannot run here: GLIBC_2.99" in fabriclab("kernel", "--import", packed, status=1)
    monkeypatch.setattr(kernel, "_CONFIG", Path("tree/Makefile"))
    assert "configures Linux differently" in fabriclab("kernel", "--import", packed, status=2)
    assert nothing_is_cached()


def test_the_wheels_kernel_is_used_where_none_is_built(packed, monkeypatch):
    monkeypatch.setattr(kernel_archive, "IN_THE_WHEEL", packed)
    built = Path(fabriclab("kernel").split()[-1])
    assert module.get(kernel.get()).read_text() == "qdisc\n"
    assert (built, "/student/" in str(built)) == (kernel.get().path, True)


def test_tested_versions_come_first_and_a_source_that_fails_is_passed_over(
    url, sha256, monkeypatch
):
    asked = []

    def apt(command, directory=None):
        if "pkgnames" in command:
            return "linux-source-6.1\nlinux-source-6.14\nlinux-source-7.3\nlinux-source-9.0\n"
        asked.append(command[-1].removeprefix("linux-source-"))
        raise RunError("apt-get failed: 503")

    monkeypatch.setattr(kernel_source, "_run", apt)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(upstream, "DEFAULT", upstream.Release(url + "x", sha256))
    with pytest.raises(RunError, match=r"(?s)503.*404.*--source TARBALL"):
        kernel.get()
    assert asked == ["7.3", "9.0", "6.14"]
    monkeypatch.setattr(upstream, "DEFAULT", upstream.Release(url, sha256))
    assert kernel.get().source == "linux.tar.gz"
