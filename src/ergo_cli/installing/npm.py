"""A package's tarball, by the user's own npm: their registry, login and ranges just work."""

import re
from pathlib import Path

from ergo_runtime.errors import InputError

from ..packaging.manifest import check_version, tarball_stem
from .programs import ProgramFailed, failure, run
from .spec import Spec

_PACK = (
    *("npm", "pack", "--ignore-scripts", "--prefer-online", "--pack-destination=."),
    *("--workspaces=false", "--dry-run=false", "--update-notifier=false", "--loglevel=error"),
    *("--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=3000", "--logs-max=0"),
)


def fetch_npm(spec: Spec, version: str | None, scratch: Path) -> tuple[Path, str]:
    """The tarball of `version`, or else of the best one in the source's range, and its version."""
    if version is not None:
        check_version(version)  # from a lock, it could be anything that npm takes
    # This makes the scratch folder npm's project, so that no other folder's .npmrc applies.
    (scratch / "package.json").write_text("{}")
    try:
        run([*_PACK, "--", f"{spec.address}@{version or spec.ref or 'latest'}"], scratch)
    except ProgramFailed as error:
        words = re.sub(
            r"npm (?:error|ERR!) ?(?:404 )?|(?:Note that|Log files).*", "", spec.scrub(error.cause)
        )
        fix = "Check the name and range, and your own npm configuration."
        raise failure(str(spec), words.strip(), fix) from None
    stem = tarball_stem(spec.address)
    for tarball in scratch.glob(f"{stem}*.tgz"):
        return tarball, tarball.stem.removeprefix(stem)
    raise InputError(f"npm gave no tarball for {spec}.", "Check the package in its registry.")
