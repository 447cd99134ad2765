"""Debian's fonts and its Thai word list, unpacked into a folder and not installed."""

import subprocess
from pathlib import Path

PACKAGES = Path(__file__).with_name("packages.txt")


def fetch(folder: Path) -> None:
    """Give each package in `packages.txt` a folder of its name, unless it has one."""
    folder.mkdir(parents=True, exist_ok=True)
    missing = [name for name in PACKAGES.read_text().split() if not (folder / name).exists()]
    if missing:
        subprocess.run(["apt-get", "download", "-qq", *missing], cwd=folder, check=True)
    for archive in folder.glob("*.deb"):
        package = folder / archive.name.split("_")[0]
        subprocess.run(["dpkg", "--extract", archive, package], check=True)
        archive.unlink()
