"""MySQL takes values as text, in statements of 64 MB at most unless it is told otherwise."""

from base64 import b64encode
from typing import TYPE_CHECKING, Any

import pymysql

from ergo_runtime.errors import StoreError

if TYPE_CHECKING:
    Base = pymysql.Connection[pymysql.cursors.Cursor]
else:
    Base = pymysql.Connection


class Connection(Base):
    _room = 1024

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        with self.cursor() as cursor:
            cursor.execute("SELECT @@max_allowed_packet")
            self._room = cursor.fetchall()[0][0]

    def escape(self, obj: Any, mapping: Any = None) -> str:
        if isinstance(obj, bytes) and len(obj) > 2**16:  # the driver's hex would double it
            return f"FROM_BASE64('{b64encode(obj).decode()}')"
        return str(super().escape(obj, mapping))

    def query(self, sql: Any, unbuffered: bool = False) -> int:
        if len(sql) >= self._room - 1:  # the server would hang up, which looks like an outage
            raise StoreError(
                f"A write of {len(sql):,} bytes is over MySQL's limit of {self._room:,}.",
                "Send less at once, or raise max_allowed_packet.",
                code="too-large",
            )
        return int(super().query(sql, unbuffered))
