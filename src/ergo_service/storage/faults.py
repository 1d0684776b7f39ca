"""What a database's error means: whether it will pass, and what to say of it."""

from typing import Literal

from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError

from ergo_runtime.errors import StoreError

from ..errors import Unavailable

Kind = Literal["outage", "race", "full", "lasting"]

# SQLite's result codes, MySQL's error numbers, and PostgreSQL's states or classes of them.
_KINDS: dict[str, dict[Kind, str]] = {
    "sqlite": {"outage": "5 6 7 8 14 15", "full": "10 13"},
    "mysql": {
        "outage": "1040 1053 1158 1159 1160 1161 1180 1205 1290 1317 1792 1836 1927 4031"
        " 2003 2006 2013 2014 2055",
        "race": "1062 1213",
        "full": "1021 1030 1114",
    },
    "postgresql": {"outage": "08 53 57 58 25006 25P03 55P03", "race": "23505 40", "full": "53100"},
}
_BY_CODE = {
    (backend, code): kind
    for backend, kinds in _KINDS.items()
    for kind, codes in kinds.items()
    for code in codes.split()
}


def kind_of(error: Exception, backend: str) -> Kind:
    """A race was lost to another process. It passes at once, as an outage does in time."""
    if not isinstance(error, DBAPIError):
        return "lasting"
    if error.connection_invalidated or isinstance(error, InterfaceError):
        return "outage"
    if backend == "sqlite":
        codes = [str(getattr(error.orig, "sqlite_errorcode", 0) & 255)]
    elif backend == "mysql":
        codes = [str(code) for code in getattr(error.orig, "args", ())[:1]]
    elif state := getattr(error.orig, "sqlstate", None):
        codes = [state, state[:2]]
    else:
        return "outage" if isinstance(error, OperationalError) else "lasting"
    return next((_BY_CODE[backend, c] for c in codes if (backend, c) in _BY_CODE), "lasting")


def cause_of(error: Exception) -> str:
    """Only the first line: the others quote statements and values."""
    inner = error.orig if isinstance(error, DBAPIError) and error.orig else error
    text = str(inner.args[-1] if inner.args else "").strip().partition("\n")[0].rstrip(".")
    return text[:300] or type(inner).__name__


def unavailable(cause: str = "is not available") -> Unavailable:
    """Callers read this, so the driver's words, which name hosts and users, go to the log."""
    return Unavailable(f"The database {cause}.", "Try again shortly.", code="database")


def refusal(error: Exception) -> Exception:
    if isinstance(error, DBAPIError):
        return StoreError(f"The database refused a statement: {cause_of(error)}.", code="database")
    return error
