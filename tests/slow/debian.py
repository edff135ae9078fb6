"""A minimal Debian in a folder, entered with mounts and processes of its own."""

import os
import re
import shlex
import subprocess

_SUITE = "bookworm"
_SUDO = ["sudo"] if os.geteuid() else []
_PASSED_ON = r"(?i)PIP_(INDEX_URL|TRUSTED_HOST|DEFAULT_TIMEOUT)|(https?|no)_proxy"
_CERTIFICATES = "/etc/pip-certificates.pem"

# pivot_root, unlike chroot, leaves user namespaces working, as they do in a virtual machine.
_ENTER = """
mount --bind "$0" "$0"; cd "$0"
mount -t proc proc proc; mount --rbind /sys sys; mount --rbind /dev dev
mount -t tmpfs shm dev/shm; mount -t tmpfs -o mode=755 run run
mount --bind -o ro,noexec,nosymfollow "$1" vagrant; shift
pivot_root . mnt; umount -l /mnt
exec "$@"
"""

# The box's own user has sudo, and the student has not. No package may start a service.
_FURNISH = """
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
for user in vagrant student; do id $user || useradd -m -s /bin/bash $user; done
echo 'vagrant ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/vagrant
"""


def _text(*command, **options):
    return subprocess.check_output(command, text=True, **options)


class Debian:
    """`shared` appears as /vagrant, where nothing can be written, run or linked."""

    def __init__(self, folder, shared):
        self._folder, self._shared = folder, shared
        self._environment = {k: v for k, v in os.environ.items() if re.fullmatch(_PASSED_ON, k)}
        if not (folder / "vagrant").exists():
            self._bootstrap()
        settings = re.findall(
            r"(?m)^Acquire::(?:Check-|https?::Proxy).*\n", _text("apt-config", "dump")
        )
        self._write("/etc/apt/apt.conf.d/90host", "".join(settings))
        for name in ("/etc/hosts", "/etc/resolv.conf"):
            self._write(name, _text("cat", name))
        if certificates := os.environ.get("PIP_CERT"):
            self._write(_CERTIFICATES, _text("cat", certificates))
            self._environment["PIP_CERT"] = _CERTIFICATES
        self.run("root", _FURNISH)

    def _bootstrap(self):
        assert not any(self._folder.glob("*")), f"{self._folder} holds something else: remove it"
        mirrors = _text("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
        assert mirrors, "apt knows no Debian mirror"
        options = "--variant=minbase", "--include=sudo", _SUITE, self._folder, mirrors.split()[0]
        _text(*_SUDO, "unshare", "--mount", "debootstrap", *options)
        _text(*_SUDO, "chmod", "755", self._folder)  # a temporary folder admits only its owner
        _text(*_SUDO, "mkdir", self._folder / "vagrant")

    def _write(self, name, text):
        _text(*_SUDO, "tee", f"{self._folder}{name}", input=text)

    def run(self, user, script, *, status=0):
        """Run a script in the user's home, and return all that it printed."""
        path = "/usr/sbin:/usr/bin" if user == "root" else "/usr/local/bin:/usr/bin"
        home = "/root" if user == "root" else f"/home/{user}"
        environment = self._environment | {"PATH": path, "HOME": home, "USER": user}
        done = subprocess.run(
            [
                *(*_SUDO, "unshare", "--mount", "--pid", "--kill-child"),
                *("sh", "-ec", _ENTER, self._folder, self._shared),
                *("setpriv", "--reuid", user, "--regid", user, "--init-groups"),
                *("env", "-i", *map("=".join, environment.items())),
                # The outer shell is process 1, and reaps orphans.
                *("bash", "-c", f"cd; bash -ec {shlex.quote(script)}; exit"),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout[-6000:]
        return done.stdout

    def remove(self):
        _text(*_SUDO, "rm", "-rf", "--one-file-system", self._folder)
