"""This module writes the server's log, as one JSON object a line on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path


class JsonFormatter(logging.Formatter):
    """Formats a record as JSON, without any text that could quote a prompt or a key."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            # Only Moot's own messages are known to quote no request, so of another library's only the place.
            "message": record.getMessage()
            if _is_ours(record)
            else f"{record.name}: {_source_location(record)}",
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _describe_exception(record.exc_info[1])
        return json.dumps(line)


def log_as_json() -> None:
    """Send all of this process's logging and warnings through `JsonFormatter`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("moot").setLevel(logging.INFO)


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == "moot"


def _source_location(record: logging.LogRecord) -> str:
    return f"{record.filename}:{record.lineno} in {record.funcName}"


def _describe_exception(error: BaseException) -> list[dict[str, object]]:
    """Types and places. An exception's own text may quote a prompt or a key."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _describe_exception(inner)]
    frames = traceback.extract_tb(error.__traceback__)
    stack = [f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}" for frame in frames]
    return [{"type": type(error).__name__, "stack": stack}]
