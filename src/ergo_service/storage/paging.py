"""Pages of rows, the latest first. A cursor stays good when rows come and go."""

from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Row, Select, Table, or_

PLACE = r"^[0-9]{1,12}\.[0-9]{1,17}-[0-9a-zA-Z_-]{1,64}$"


class Place(NamedTuple):
    """That of a page's last row."""

    time: float
    id: str

    def __str__(self) -> str:
        return f"{self.time!r}-{self.id}"

    @staticmethod
    def parse(cursor: str | None) -> "Place | None":
        time, _, key = (cursor or "").partition("-")
        return Place(float(time), key) if cursor else None


def narrowed(query: Select[Any], table: Table, **wanted: str | None) -> Select[Any]:
    """To the rows whose columns have these values. None stands for any."""
    return query.where(*(table.c[name] == one for name, one in wanted.items() if one is not None))


def numbered(db: Connection, query: Select[Any], limit: int) -> tuple[list[Row[Any]], str | None]:
    """A page of rows that are in the order of their `number`, and the cursor for the next."""
    rows = list(db.execute(query.limit(limit + 1)))
    return rows[:limit], str(rows[limit - 1].number) if len(rows) > limit else None


def page(
    db: Connection, query: Select[Any], time: Column[float], after: Place | None, limit: int
) -> tuple[list[Row[Any]], Place | None]:
    key = time.table.c.id
    if after:
        query = query.where(time <= after.time, or_(time < after.time, key < after.id))
    rows = list(db.execute(query.order_by(time.desc(), key.desc()).limit(limit + 1)))
    if len(rows) <= limit:
        return rows, None
    return rows[:limit], Place(rows[limit - 1]._mapping[time], rows[limit - 1].id)
