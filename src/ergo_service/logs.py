"""The process's log, on stderr: a JSON object a line, or plain lines for a terminal."""

import logging
import re
import sys
from datetime import UTC, datetime

import msgspec

from ergo_runtime.text import printable, well_formed

from .config import Config

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_CREDENTIALS = re.compile(r"(?<=://)[^\s/:]{0,256}:\S{0,512}(?=@)|(?<=Bearer )[!-~]{16,}")
_SHORTEST_SECRET = 8
_HIDDEN = "[hidden]"


class _Formatter(logging.Formatter):
    def __init__(self, config: Config, *, plain: bool) -> None:
        super().__init__()
        self._plain = plain
        secrets = (config.token, *config.secrets.values())
        self._secrets = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]

    def format(self, record: logging.LogRecord) -> str:
        about = {
            name: value if isinstance(value, int | float | None) else self._clean(str(value))
            for name, value in vars(record).items()
            if name not in _STANDARD
        }
        message, level = self._clean(record.getMessage()), record.levelname.lower()
        trace = self._clean(self.formatException(record.exc_info)) if record.exc_info else ""
        at = datetime.fromtimestamp(record.created, UTC)
        if self._plain:
            words = [f"{at.astimezone():%H:%M:%S}", *([f"{level}:"] if level != "info" else [])]
            words += [message, *(f"{name}={value}" for name, value in about.items())]
            return printable(f"{' '.join(words)}\n{trace}".rstrip())
        line = {"time": at, "level": level, "logger": record.name, "message": message} | about
        return msgspec.json.encode(line | ({"exception": trace} if trace else {})).decode()

    def _clean(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, _HIDDEN)
        return well_formed(_CREDENTIALS.sub(_HIDDEN, text))


def start_logging(config: Config) -> None:
    """Libraries log only warnings: below that they quote requests and statements."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(config, plain=sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in ("ergo", "ergo_service"):
        logging.getLogger(name).setLevel(logging.INFO)
    logging.captureWarnings(True)
    # No format here shows them, and finding them is a good part of a line's cost.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
