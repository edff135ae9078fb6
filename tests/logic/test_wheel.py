import zipfile

import pytest

from tests.checkout import build_wheel, copy_checkout

PACKAGES = ("testbed", "topologies", "controllers", "experiments")


@pytest.mark.thorough
def test_the_wheel_holds_every_file_of_the_packages(tmp_path):
    checkout = copy_checkout(tmp_path / "checkout")
    files = (file for name in PACKAGES for file in (checkout / name).rglob("*") if file.is_file())
    wanted = {str(file.relative_to(checkout)) for file in files}
    with zipfile.ZipFile(build_wheel(checkout)) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted
