"""Archives whose bytes depend only on the names and content of their files."""

import gzip
import io
import tarfile
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path

from release import NAME

# 1980-01-01, the earliest time that a ZIP file can hold.
EPOCH = 315_532_800


def binary_name(target: str) -> str:
    return f"{NAME}.exe" if "windows" in target else NAME


def write(folder: Path, target: str, files: Mapping[str, bytes]) -> None:
    """Laid out as cargo-dist does: a ZIP file is flat, and a tar file has one top folder."""
    stem = f"{NAME}-{target}"
    members = [
        (name, files[name], 0o755 if name == binary_name(target) else 0o644)
        for name in sorted(files)
    ]
    if "windows" in target:
        with zipfile.ZipFile(folder / f"{stem}.zip", "w") as archive:
            for name, content, mode in members:
                entry = zipfile.ZipInfo(name, time.gmtime(EPOCH)[:6])
                entry.external_attr = (0o100000 | mode) << 16
                archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=9)
        return
    with (
        gzip.GzipFile(folder / f"{stem}.tar.gz", "wb", mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.USTAR_FORMAT) as tar,
    ):
        for name, content, mode in members:
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size, member.mode, member.mtime = len(content), mode, EPOCH
            tar.addfile(member, io.BytesIO(content))
