"""A package as an npm tarball, with nothing in it that depends on who built it or when."""

import gzip
import io
import tarfile
from collections.abc import Mapping
from pathlib import Path

from ergo_runtime.errors import InputError

from ..installing.unpack import Allowance
from .sources import File

_NPM_TIME = 499_162_500  # the date that `npm pack` gives every file


def write_archive(files: Mapping[str, File], path: Path) -> None:
    entries = {f"package/{name}": files[name] for name in sorted(files)}
    with (
        path.open("xb") as raw,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=raw, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w|", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar,
    ):
        for name, file in entries.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mtime = len(file.data), _NPM_TIME
            entry.mode = 0o755 if file.executable else 0o644
            tar.addfile(entry, io.BytesIO(file.data))
    _check_installable(entries, path.stat().st_size)


def _check_installable(entries: Mapping[str, File], packed_bytes: int) -> None:
    allowance = Allowance(packed_bytes)
    try:
        for name, file in entries.items():
            allowance.admit(name, len(file.data))
    except InputError as refusal:
        cause = f"`ergo install` would refuse the archive. {refusal.cause}"
        raise InputError(cause, "Keep that file out of the package, or share the folder.") from None
