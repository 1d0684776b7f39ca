"""Putting paths back as they were. Each is judged by what is on disk, so a repeat is safe."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from ..errors import ErgoError
from .net import Net
from .place import Blocked, Place, reach, save
from .state import State, in_git, is_folder, same
from .vault import Vault, sync_folder

Reason = Literal["edited", "cut_off", "not_empty", "no_folder", "no_copy", "git"]

_Step = Callable[[str, Net, Place | None, State | None], None]
"""Takes what is at the path now. There is no place if the path's folder is not on disk."""


class Restoring:
    def __init__(
        self, vault: Vault, root: str, nets: dict[str, Net], kept: Path, *, dry_run: bool
    ) -> None:
        self._vault, self._root, self._nets = vault, root, nets
        self._kept, self._dry_run = kept, dry_run
        self.done: dict[str, State | None] = {}
        """What has been put at each path."""
        self.left: dict[str, Reason] = {}
        self._faults: list[tuple[str, OSError]] = []
        lost = (net.old for net in nets.values() if net.old and not vault.has_copy(net.old))
        self._irreplaceable = {state.content for state in lost}

    def run(self) -> None:
        paths = sorted(self._nets, key=lambda path: (path != ".", path))  # parents first
        self.left.update({path: "git" for path in paths if in_git(path)})
        folders = [path for path in paths if is_folder(self._nets[path].old)]
        # Modes come first, since one may shut us out of all that is in its folder.
        self._each([path for path in folders if is_folder(self._nets[path].new)], self._put_back)
        self._each([path for path in reversed(paths) if _must_go(self._nets[path])], self._clear)
        self._each([path for path in paths if self._nets[path].old], self._put_back)
        if self._faults:
            path, error = self._faults[0]
            others = f" (nor {len(self._faults) - 1:,} more)" if self._faults[1:] else ""
            raise ErgoError(
                f"It can't be restored{others}: {error.strerror}.",
                "Check the disk's space and permissions, then undo again to finish.",
                path=os.path.join(self._root, path),
            )
        if not self._dry_run:
            self._keep_earlier()
            self._sync()

    def _each(self, paths: list[str], step: _Step) -> None:
        for path in paths:
            if path not in self.left:
                try:
                    self._take(path, step)
                except Blocked:
                    self.left[path] = "no_folder"
                except OSError as error:
                    self._faults.append((path, error))

    def _take(self, path: str, step: _Step) -> None:
        net, parent = self._nets[path], os.path.dirname(path)
        if self._dry_run and parent in self.done and not is_folder(self._nets[parent].new):
            return step(path, net, None, None)  # its folder would be new
        reached = False
        try:
            with reach(os.path.join(self._root, path)) as place:
                reached = True
                now = self.done[path] if path in self.done else place.state()
                step(path, net, place, now)
        except (FileNotFoundError, Blocked):
            if reached:
                raise
            # An earlier try may have removed the folder, or put back the file that it replaced.
            if step == self._clear and self._was_no_folder_above(path):
                return None
            if net.old or os.path.lexists(os.path.join(self._root, path)):
                raise Blocked from None
        return None

    def _was_no_folder_above(self, path: str) -> bool:
        net = self._nets.get(os.path.dirname(path))
        return net is not None and not is_folder(net.old)

    def _clear(self, path: str, net: Net, place: Place | None, now: State | None) -> None:
        """Remove what the calls made where there was nothing, or something of the other shape."""
        if place is None or now is None or same(now, net.old):
            return
        if is_folder(now) and is_folder(net.old):
            return
        if reason := self._objection(net, now):
            self.left[path] = reason
        elif is_folder(now) and not all(
            self.done.get(os.path.join(path, name), now) is None for name in place.contents()
        ):
            self.left[path] = "not_empty"
        else:
            if self._dry_run:
                pass
            elif now.kind == "folder":
                place.remove_folder()
            elif now.kind == "file":
                place.move_to(self._kept_as("undone", path))
            else:
                place.unlink()
            self.done[path] = None

    def _put_back(self, path: str, net: Net, place: Place | None, now: State | None) -> None:
        old = net.old
        assert old
        shared = bool(place and now and old.kind == "file" and place.is_shared(old))
        resumed = bool(place and shared and place.has_draft())
        if same(now, old) and not resumed:
            return
        if place and is_folder(now) and is_folder(old) and not is_folder(net.new):
            if place.contents():  # the user has made it again; an earlier try leaves it empty
                return
        elif not resumed and (reason := self._objection(net, now)):
            self.left[path] = reason
            return
        if place and not self._dry_run:
            if now and (now.kind, now.content) == (old.kind, old.content) and not resumed:
                place.set_mode(old.mode)
            elif old.kind == "folder":
                place.make_folder(old.mode)
            else:
                if now and now.kind == "file" and not resumed:
                    place.copy_to(self._kept_as("undone", path))
                if old.kind == "link":
                    place.make_link(old.content)
                else:
                    place.write(self._vault.content(old), old.mode, in_place=shared)
        self.done[path] = old

    def _objection(self, net: Net, now: State | None) -> Reason | None:
        # Filling a gap loses nothing, and a gap is what a cut-off call or undo may have left.
        gap = now is None and (net.unsure or _must_go(net))
        if not gap and (net.interleaved or not same(now, net.new)):
            return "cut_off" if net.unsure else "edited"
        only_mode = now and net.old and (now.kind, now.content) == (net.old.kind, net.old.content)
        if net.old and not only_mode and not self._vault.has_copy(net.old):
            return "no_copy"
        if now and now.content and not only_mode and now.content in self._irreplaceable:
            return "no_copy"  # a secret file that was moved here
        return None

    def _keep_earlier(self) -> None:
        """So that the user can still get at what was not put back."""
        for path in self.left:
            old = self._nets[path].old
            if old and old.kind == "file" and self._vault.has_copy(old):
                save(self._kept_as("earlier", path), self._vault.content(old))

    def _kept_as(self, part: str, path: str) -> Path:
        if os.path.isabs(path):
            return self._kept / f"{part}-outside" / path.lstrip("/")
        return self._kept / part / path

    def _sync(self) -> None:
        for parent in {os.path.dirname(os.path.join(self._root, path)) for path in self.done}:
            sync_folder(parent)


def _must_go(net: Net) -> bool:
    """A folder and a file can't take each other's place in one step."""
    if net.old is None:
        return True
    return net.new is not None and is_folder(net.old) != is_folder(net.new)
