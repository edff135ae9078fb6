"""Vagrant's own reading of the Vagrantfile. No box is fetched, and no hypervisor is asked."""

import json
import os
import shutil
import subprocess

import pytest

from tests.scenarios import ROOT

pytestmark = pytest.mark.slow

# What `vagrant validate` does for one provider, without its check that the hypervisor works.
INSPECT = """
require "json"
require "vagrant"
environment = Vagrant::Environment.new
provider = ARGV[0].to_sym
config = environment.vagrantfile.machine_config(:default, provider, environment.boxes, nil, false)
vm = config[:config].vm
puts JSON.generate(
  problems: config[:config_errors] + config[:config_warnings],
  box: vm.box,
  url: vm.box_url,
  memory: vm.get_provider_config(provider).then { _1.respond_to?(:customizations) ?
    _1.customizations.map(&:last).find { |c| c.include?("--memory") }.last : _1.memory },
  folder: vm.synced_folders["/vagrant"][:type],
  ports: vm.networks.map(&:last).map { [_1[:host_ip], _1[:guest]] },
  scripts: vm.provisioners.map { _1.config.inline },
)
"""


@pytest.fixture
def call(tmp_path):
    shutil.copy(ROOT / "Vagrantfile", tmp_path)
    own = {"VAGRANT_HOME": str(tmp_path / "home"), "VAGRANT_CHECKPOINT_DISABLE": "1"}

    def call(*command, **settings):
        settings = {f"FABRICLAB_{name}": value for name, value in settings.items()}
        environment = os.environ | own | settings
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return call


def test_vagrant_finds_it_valid(call):
    assert "validated successfully" in call("vagrant", "validate", "--ignore-provider")


@pytest.mark.parametrize(
    ("provider", "box", "folder"),
    [("virtualbox", "bento/debian-12", "virtualbox"), ("libvirt", "debian/bookworm64", "rsync")],
)
def test_each_providers_machine(call, tmp_path, provider, box, folder):
    plain = json.loads(call("ruby", "-e", INSPECT, provider))
    assert (plain["problems"], plain["box"], plain["folder"]) == ([], box, folder)
    assert ["127.0.0.1", 8000] in plain["ports"]
    assert plain["scripts"][0] == "bash /vagrant/scripts/provision"

    (tmp_path / "kernel.tar.gz").touch()
    settings = {"BOX": "class", "BOX_URL": "file:///class.box", "MEMORY": "3000"}
    own = json.loads(call("ruby", "-e", INSPECT, provider, **settings))
    assert (own["box"], own["url"], int(own["memory"])) == ("class", ["file:///class.box"], 3000)
    assert own["scripts"][0].endswith("provision --import kernel.tar.gz")
