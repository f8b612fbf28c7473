"""The guest's two disks: Debian with containerd, which is cached, and the files of one run."""

import shutil
import tempfile
from pathlib import Path

from tests.e2e import tools
from tests.e2e.image import Buildah

AGENT_IMAGE = "localhost/busybox:1"
SCRIPTS = Path(__file__).with_name("mnt")

# Part of the cache's name: raise it with any change to `_install_debian`.
_REVISION = 1
_PACKAGES = (
    "busybox-static containerd dbus iproute2 kmod linux-image-cloud-amd64 runc socat systemd-sysv udev"
)
_BOOT_UNIT = """\
[Service]
ExecStartPre=mount -o ro /dev/vdb /mnt
ExecStart=/bin/sh /mnt/boot.sh
StandardOutput=journal+console
"""


def debian():
    """A folder with `root.img`, `vmlinuz`, `initrd.img` and `busybox.tar`."""
    return tools.installed(f"guest-{_REVISION}", "debootstrap", _install_debian)


def write_run_disk(path, files):
    """The guest finds the contents of `mnt/` under /mnt, and `files`, which maps names to paths."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(SCRIPTS, folder, dirs_exist_ok=True)
        for name, source in files.items():
            shutil.copy(source, Path(folder, name))
        _write_disk(path, folder)


def _install_debian(cache):
    root = cache / "root"
    root.mkdir(parents=True)
    tools.run("debootstrap", "--variant=minbase", f"--include={_PACKAGES.replace(' ', ',')}", "trixie", root)
    shutil.rmtree(root / "var/cache/apt")
    (root / "etc/hostname").write_text("localhost\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n")
    (root / "etc/resolv.conf").unlink(missing_ok=True)
    (root / "etc/resolv.conf").touch()
    units = root / "etc/systemd/system"
    (units / "node.service").write_text(_BOOT_UNIT)
    (units / "multi-user.target.wants/node.service").symlink_to("../node.service")
    for unit in ("containerd.service", "getty.target", "ldconfig.service", "timers.target"):
        (units / unit).symlink_to("/dev/null")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(*root.glob(f"boot/{name}-*"), cache / name)
    _write_busybox_image(root / "usr/bin/busybox", cache / "busybox.tar")
    _write_disk(cache / "root.img", root)
    shutil.rmtree(root)


def _write_busybox_image(busybox, archive):
    with tempfile.TemporaryDirectory() as folder:
        programs = Path(folder, "files/bin")
        programs.mkdir(parents=True)
        shutil.copy(busybox, programs)
        for name in set(tools.run(busybox, "--list").stdout.split()) - {"busybox"}:
            (programs / name).symlink_to("busybox")
        buildah = Buildah(Path(folder))
        container = buildah.run("from", "scratch")
        buildah.run("add", container, programs.parent, "/")
        buildah.run("config", "--env=PATH=/bin", '--cmd=["sleep", "inf"]', container)
        buildah.run("commit", container, f"docker-archive:{archive}:{AGENT_IMAGE}")


def _write_disk(path, folder):
    """The file is sparse: the size costs nothing."""
    tools.run("mkfs.ext4", "-q", "-d", folder, path, "8G")
