"""Builds the Dockerfile, once for each state of its inputs. Needs root and buildah, but no registry."""

import hashlib
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

from tests.e2e import tools

NAME = "localhost/nodeshare:test"
TRUSTED_CAS = "/etc/ssl/certs/ca-certificates.crt"
# Debian stands in for each image that the Dockerfile takes as an argument: its name, and the packages.
_BASES = {"base": "python3-venv", "builder": "python3-venv,python3-dev,gcc,libc6-dev"}


class Buildah:
    """With a store of its own in `folder`."""

    def __init__(self, folder):
        assert os.geteuid() == 0, "building an image needs root"
        assert shutil.which("buildah"), "building an image needs buildah: apt-get install buildah debootstrap"
        storage = [f"--root={folder / 'root'}", f"--runroot={folder / 'run'}", "--storage-driver=vfs"]
        self.command = ["env", "BUILDAH_ISOLATION=chroot", "buildah", *storage]

    def run(self, *arguments):
        return tools.run(*self.command, *arguments).stdout.strip()


def archive():
    """The path of the image, as `docker save` would write it."""
    return tools.installed(f"image-{_digest_of_inputs()}", "buildah", _build) / "nodeshare.tar"


def _digest_of_inputs():
    allowed = [line[1:] for line in (tools.ROOT / ".dockerignore").read_text().split() if line[0] == "!"]
    listing = tools.run("git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *allowed)
    digest = hashlib.sha256()
    for name in sorted(["Dockerfile", "tests/e2e/image.py", *listing.stdout.splitlines()]):
        if (path := tools.ROOT / name).exists():
            digest.update(name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def _build(cache):
    for outdated in tools.INSTALLED.glob("image-*"):
        shutil.rmtree(outdated)
    cache.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        buildah = Buildah(Path(folder))
        for argument, packages in _BASES.items():
            files = tools.installed(f"debian-{argument}", "debootstrap", partial(_bootstrap, packages))
            base = buildah.run("from", "scratch")
            buildah.run("add", base, files, "/")
            buildah.run("commit", "--rm", base, f"localhost/{argument}")
        bases = [f"--build-arg={argument.upper()}=localhost/{argument}" for argument in _BASES]
        # pip in the build trusts what this machine trusts.
        trusted = f"--volume={TRUSTED_CAS}:{TRUSTED_CAS}:ro"
        buildah.run("build", "--pull-never", *bases, trusted, f"--tag={NAME}", ".")
        buildah.run("push", NAME, f"docker-archive:{cache / 'nodeshare.tar'}:{NAME}")


def _bootstrap(packages, path):
    tools.run("debootstrap", "--variant=minbase", f"--include=ca-certificates,{packages}", "bookworm", path)
    # An emulated machine has to unpack every byte.
    for unused in (
        "var/cache/apt",
        "var/lib/apt/lists",
        "usr/share/doc",
        "usr/share/locale",
        "usr/share/man",
    ):
        shutil.rmtree(path / unused)
    path.chmod(0o755)
