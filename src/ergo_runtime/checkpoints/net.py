"""What several calls together did to each path."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import recording
from .recording import Checkpoint
from .state import State, same
from .vault import Vault


@dataclass(slots=True)
class Net:
    old: State | None
    new: State | None
    until: int
    """The tick at which `new` was seen."""
    interleaved: bool = False
    """Something else changed the path between two of the calls."""
    unsure: bool = False
    """One of the calls was cut off, so what it left there is not known."""


def net_changes(vault: Vault, checkpoints: Sequence[tuple[str, Checkpoint]]) -> dict[str, Net]:
    nets: dict[str, Net] = {}
    for reference, checkpoint in sorted(checkpoints, key=lambda pair: pair[1].started):
        started, ended = checkpoint.started, checkpoint.ended
        if ended is None:
            recording.look_again(vault, reference, checkpoint)
        for path, old, new in vault.changes(reference):
            net = nets.setdefault(path, Net(old, old, started))
            # Calls that overlap both see the changes of either, so only a gap can hide an edit.
            if started > net.until and not same(net.new, old):
                net.interleaved = True
            if ended is None:
                net.unsure = True
            elif ended > net.until:
                net.new, net.until = new, ended
    return {path: net for path, net in nets.items() if net.unsure or not same(net.old, net.new)}
