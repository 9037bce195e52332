"""One JSON object a line on standard error, with no secrets."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

from conceptloop.app.settings import settings

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "color_message"}
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^@\s]+@")
_TOKEN = re.compile(r"\bcl_[\w-]{20,}")


def redact(text: str) -> str:
    return _TOKEN.sub("***", _URL_PASSWORD.sub(r"\1***@", text))


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in record.__dict__.items() if name not in _STANDARD}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        safe = {name: redact(value) if isinstance(value, str) else value for name, value in line.items()}
        return json.dumps(safe, default=str)


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    # On a terminal, routine lines would push the sign-in link out of sight.
    level = settings().log_level or ("warning" if sys.stderr.isatty() else "info")
    logging.getLogger("conceptloop").setLevel(level.upper())
