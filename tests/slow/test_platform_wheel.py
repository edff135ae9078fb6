"""The wheel that carries the kernel, on a Debian that has no compiler."""

import hashlib
import subprocess
import tarfile
import zipfile

import pytest

from tests.scenarios import ROOT
from tests.slow.debian import Debian

pytestmark = pytest.mark.slow

PACKAGES = "python3-venv openvswitch-switch"
"""All that docs/install.md asks for."""


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([ROOT / "scripts/wheel", folder], check=True)
    folder.chmod(0o755)
    return folder


def test_the_wheel_names_its_source_and_has_the_licence(dist):
    (wheel,), (source,) = dist.glob("*manylinux*x86_64.whl"), dist.glob("*-source.tar")
    with zipfile.ZipFile(wheel) as inside:
        texts = {name.rpartition("/")[2]: name for name in inside.namelist() if "dist-info" in name}
        assert b"GNU GENERAL PUBLIC LICENSE" in inside.read(texts["COPYING"])
        assert (
            hashlib.sha256(source.read_bytes()).hexdigest() in inside.read(texts["NOTICE"]).decode()
        )
    with tarfile.open(source) as archive:
        names = {name.rpartition("/")[2] for name in archive.getnames()}
    assert {"virtual-time.patch", "uml.config", "module.c", "setup"} <= names
    assert any(name.startswith("linux") and name.endswith(".tar.xz") for name in names)


def test_it_goes_from_pip_to_the_demos_result_without_a_compiler(dist, tmp_path):
    debian = Debian(tmp_path / "debian", dist)
    try:
        debian.run("root", f"apt-get update; apt-get install -y --no-install-recommends {PACKAGES}")
        debian.run("student", "command -v gcc cc make", status=1)
        printed = debian.run(
            "student",
            "python3 -m venv lab; lab/bin/pip install --quiet /vagrant/*.whl; "
            "lab/bin/fabriclab run checkpoint-storm",
        )
    finally:
        debian.remove()
    assert "Emulator checks passed." in printed
    assert "warning" not in printed
    assert "Building" not in printed
