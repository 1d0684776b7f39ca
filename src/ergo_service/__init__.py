"""Agents over HTTP: the API, its SQL storage, and workers. Needs the `service` extra."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .storage.store import open_store as open_store
else:
    __all__ = ["open_store"]

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .storage.store import open_store

        return open_store
