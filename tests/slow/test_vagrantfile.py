"""Vagrant's own reading of the Vagrantfile. Stand-ins play the hypervisor and Debian's server."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import tarfile
import threading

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
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    own = {"VAGRANT_HOME": str(tmp_path / "home"), "VAGRANT_CHECKPOINT_DISABLE": "1"}

    def call(*command, **settings):
        settings = {f"FABRICLAB_{name}": value for name, value in settings.items()}
        environment = os.environ | own | settings | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return call


def test_vagrant_finds_it_valid(call):
    assert "validated successfully" in call("vagrant", "validate", "--ignore-provider")


@pytest.mark.parametrize("provider", ["virtualbox", "libvirt"])
def test_each_providers_machine(call, tmp_path, provider):
    plain = json.loads(call("ruby", "-e", INSPECT, provider))
    assert (plain["problems"], plain["folder"]) == ([], "rsync")
    assert plain["url"] == [f"{tmp_path}/.vagrant/debian/{plain['box']}-{provider}.box"]
    assert ["127.0.0.1", 8000] in plain["ports"]
    assert plain["scripts"][0] == "bash /vagrant/scripts/provision"

    (tmp_path / "kernel.tar.gz").touch()
    settings = {"BOX": "class", "BOX_URL": "file:///class.box", "MEMORY": "3000"}
    own = json.loads(call("ruby", "-e", INSPECT, provider, **settings))
    assert (own["box"], own["url"], int(own["memory"])) == ("class", ["file:///class.box"], 3000)
    assert own["scripts"][0].endswith("provision --import kernel.tar.gz")


# The Vagrantfile's trigger, as `vagrant up` would fire it.
PREPARE = """
require "vagrant"
environment = Vagrant::Environment.new(ui_class: Vagrant::UI::Basic)
provider = ARGV[0].to_sym
config = environment.vagrantfile.machine_config(:default, provider, environment.boxes, nil, false)
machine = Struct.new(:provider_name).new(provider)
config[:config].trigger.before_triggers.each { _1.ruby_block.call(environment, machine) }
"""
VBOXMANAGE = """#!/bin/sh
case $1 in --version) echo 7.0.0r1 ;; export) touch box.ovf box-disk001.vmdk ;; esac
"""


@pytest.fixture
def images(tmp_path):
    """A stand-in for Debian's server, with images that hold nothing."""
    (folder := tmp_path / "images").mkdir()
    (folder / "debian-12-generic-amd64.qcow2").write_text("image")
    with tarfile.open(folder / "debian-12-generic-amd64.tar.xz", "w:xz") as archive:
        archive.addfile(tarfile.TarInfo("disk.raw"))
    sums = [f"{hashlib.sha512(f.read_bytes()).hexdigest()}  {f.name}\n" for f in folder.iterdir()]
    (folder / "SHA512SUMS").write_text("".join(sums))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/VBoxManage").write_text(VBOXMANAGE)
    (tmp_path / "bin/VBoxManage").chmod(0o755)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("provider", ["virtualbox", "libvirt"])
def test_the_box_is_made_from_debians_image_and_vagrant_takes_it(call, tmp_path, images, provider):
    call("ruby", "-e", PREPARE, provider, IMAGES=images)
    (box,), (seed,) = (tmp_path.glob(f".vagrant/debian/*.{end}") for end in ("box", "iso"))
    assert "Successfully added" in call("vagrant", "box", "add", "--name", "made", box)
    assert f"({provider}," in call("vagrant", "box", "list")
    assert "Volume id: cidata" in call("isoinfo", "-d", "-i", seed)
    told = call("isoinfo", "-J", "-x", "/user-data", "-i", seed).removeprefix("#cloud-config\n")
    (user,) = json.loads(told)["users"]
    assert (user["name"], user["ssh_authorized_keys"][0][:4]) == ("vagrant", "ssh-")


def test_an_image_with_another_checksum_makes_no_box(call, tmp_path, images):
    (tmp_path / "images/debian-12-generic-amd64.qcow2").write_text("cut short")
    with pytest.raises(subprocess.CalledProcessError):
        call("ruby", "-e", PREPARE, "libvirt", IMAGES=images)
    assert not list(tmp_path.glob(".vagrant/debian/*.box"))
