"""Downloading a GGUF model from a Hugging Face hub, once.

llama-server has a downloader, but it would need the token, and its progress is for a terminal.
"""

import asyncio
import fcntl
import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import msgspec

from ...concurrency import in_thread
from ...errors import InputError, ProviderError
from ...folders import make_private
from ...integrations.service import Service
from ...text import excerpt, printable
from ...tools.files import store

DEFAULT_QUANTS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0")
_NOTICE_SECONDS = 5
_NAME = r"[a-z0-9][a-z0-9_.-]{0,95}"
_MODEL_ID = re.compile(rf"({_NAME}/{_NAME})(?::({_NAME}))?", re.IGNORECASE | re.ASCII)
_SPLIT = re.compile(r"-(\d{5})-of-(\d{5})\.gguf\Z", re.ASCII)
_NOT_A_MODEL = re.compile(r"mmproj|imatrix\.gguf", re.IGNORECASE)

Notice = Callable[[str], None]


class _Blob(msgspec.Struct):
    size: int
    sha256: str


class _File(msgspec.Struct):
    rfilename: str
    lfs: _Blob | None = None


class _Repository(msgspec.Struct):
    sha: str
    siblings: list[_File]


class HubModel:
    def __init__(self, model_id: str, env: Mapping[str, str], cache: Path | None) -> None:
        if not (match := _MODEL_ID.fullmatch(model_id)):
            cause = f"'local/{printable(model_id)}' names no model."
            raise InputError(cause, "Write local/PATH.gguf or local/OWNER/REPO[:QUANT].")
        if cache is None:
            cause = f"There is no folder to download {model_id} to."
            raise InputError(cause, "Pass models=ModelConfig(cache=FOLDER).")
        self._repository, self._quant = match.groups()
        self._folder = cache.absolute() / self._repository.lower()
        self._record = self._folder / f"{self._quant or 'default'}.txt".lower()
        access = (
            "Check the name. A private or gated model needs a token in HF_TOKEN that may read it."
        )
        self._hub = Service(
            "The model hub",
            env.get("HF_ENDPOINT", "").strip() or "https://huggingface.co",
            "HF_ENDPOINT",
            env,
            env.get("HF_TOKEN", "").strip(),
            dict.fromkeys((401, 403, 404), access),
            seconds=60,
        )

    async def fetch(self, notice: Notice) -> Path:
        """The model's file, or the first of its parts."""
        try:
            if path := self._cached():
                return path
            make_private(self._folder)
            with (self._folder / "lock").open("a") as lock:
                await _hold(lock.fileno(), notice)
                return self._cached() or await self._download(notice)
        except InputError as error:
            raise ProviderError(error.cause, error.fix) from None
        except OSError as error:
            cause = f"Can't keep the model in {self._folder}: {error.strerror}."
            raise ProviderError(cause, "Check the folder's permissions and free space.") from None

    def _cached(self) -> Path | None:
        names = self._record.read_text(errors="replace").split() if self._record.exists() else []
        paths = [self._folder / name for name in names]
        return paths[0] if paths and all(path.is_file() for path in paths) else None

    async def _download(self, notice: Notice) -> Path:
        listing = await self._hub.ask(
            f"/api/models/{self._repository}", _Repository, query={"blobs": "true"}
        )
        blobs = {file.rfilename: file.lfs for file in listing.siblings if file.lfs}
        parts = self._choose(list(blobs))
        # No name from the hub reaches the disk. llama.cpp finds the other parts by their numbers.
        stem = hashlib.sha256(" ".join(blobs[part].sha256 for part in parts).encode()).hexdigest()
        names = [stem[:16] + (m[0] if (m := _SPLIT.search(part)) else ".gguf") for part in parts]
        for part, name in zip(parts, names, strict=True):
            if not (self._folder / name).is_file():
                source = f"/{self._repository}/resolve/{quote(listing.sha, safe='')}/{quote(part)}"
                await self._save(source, printable(part), blobs[part], self._folder / name, notice)
        store(str(self._record), "\n".join(names).encode())
        return self._folder / names[0]

    def _choose(self, files: Sequence[str]) -> list[str]:
        models = [
            name
            for name in sorted(files, key=lambda name: (len(name), name))
            if name.lower().endswith(".gguf") and not _NOT_A_MODEL.search(name)
            if not (split := _SPLIT.search(name)) or int(split[1]) == 1 <= int(split[2])
        ]
        if not models:
            cause = f"{self._repository} has no GGUF model."
            raise ProviderError(cause, "Name a repository that does; many end in -GGUF.")
        fitting = [
            name
            for quant in ([self._quant] if self._quant else DEFAULT_QUANTS)
            for name in models
            if re.search(rf"(?<![a-z0-9]){re.escape(quant)}(?!\w)", name, re.IGNORECASE)
        ]
        if not fitting and (self._quant or len(models) > 1):
            offered = printable(excerpt(", ".join(models), 2000))
            raise ProviderError(
                f"{self._repository} has no {self._quant or DEFAULT_QUANTS[0]} file.",
                f"Add :QUANT for one of these: {offered}",
            )
        first = (fitting or models)[0]
        if not (split := _SPLIT.search(first)):
            return [first]
        numbers = range(1, int(split[2]) + 1)
        parts = [f"{first[: split.start()]}-{n:05}-of-{split[2]}.gguf" for n in numbers]
        if not set(parts) <= set(files):
            cause = f"{self._repository} lacks some parts of {printable(first)}."
            raise ProviderError(cause, "Choose another quantisation.")
        return parts

    async def _save(self, source: str, shown: str, blob: _Blob, path: Path, notice: Notice) -> None:
        draft = path.with_suffix(".partial")
        with draft.open("ab") as file:
            done = file.tell()
            if blob.size - done > (free := shutil.disk_usage(self._folder).free):
                cause = f"{shown} takes {_size(blob.size)}, and {self._folder} has {_size(free)}."
                raise ProviderError(cause, "Free some space, or choose a smaller quantisation.")
            notice(f"Downloading {shown} ({_size(blob.size)}) to {self._folder}.")
            if done < blob.size:
                async with self._hub.open(source, start=done) as response:
                    if response.status != 206:
                        done = file.truncate(0)
                    told = time.monotonic(), done
                    while done <= blob.size and (chunk := await response.content.readany()):
                        done += file.write(chunk)
                        waited, more = time.monotonic() - told[0], (done - told[1]) / blob.size
                        if waited >= _NOTICE_SECONDS and more >= 0.05:
                            notice(f"Downloaded {done / blob.size:.0%} of {shown}.")
                            told = time.monotonic(), done
        if done != blob.size or await in_thread(lambda: _synced_digest(draft)) != blob.sha256:
            draft.unlink()
            cause = f"{shown} did not arrive with the size and checksum that the hub lists."
            raise ProviderError(cause, "Try again. If it repeats, check HF_ENDPOINT and any proxy.")
        draft.replace(path)


async def _hold(lock: int, notice: Notice) -> None:
    waiting = False
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not waiting:
                notice("Waiting for another download of this model.")
            waiting = True
            await asyncio.sleep(0.2)


def _synced_digest(path: Path) -> str:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        return hashlib.file_digest(file, "sha256").hexdigest()


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
