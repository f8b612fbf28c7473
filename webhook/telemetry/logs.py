"""One JSON object a line on stderr. Pass fields as `log.info("text", extra={...})`."""

import json
import logging
from datetime import UTC, datetime

from webhook.telemetry.rate import RateLimit

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _BUILT_IN},
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)  # ASCII only, so no text can start a line or steer a terminal


def configure(level: str) -> None:
    """`level` is for our own loggers: libraries log request bodies and credentials at debug."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    limit = RateLimit(per_second=1, burst=20)  # aiohttp logs every malformed request
    handler.addFilter(lambda record: record.name.startswith("webhook") or limit.allow())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("webhook").setLevel(level.upper())
    logging.captureWarnings(True)
