"""The server's log, as text for people or as lines of JSON. Neither holds a patient's value."""

import asyncio
import logging
import sys
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

_LINES_PER_WRITE = 8  # which a pipe takes whole, so that two workers' lines never mix

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class TextFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:  # noqa: N802
        """Without the error's own words, which may quote a patient."""
        return "".join(traceback.format_tb(ei[2])) + type(ei[1]).__name__


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage().strip().encode(errors="replace").decode()
        fields = {"message": message, "request_id": request_id.get()}
        if record.exc_info and (error := record.exc_info[1]):  # whose own words may quote a patient
            fields["error"] = type(error).__name__
            fields["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return _line(record.levelname.lower(), {k: v for k, v in fields.items() if v})[:-1]


def configuration(log_format: str) -> dict[str, Any]:
    """For ``logging.config.dictConfig``, which uvicorn calls in every worker."""
    text = {
        "()": TextFormatter,
        "fmt": "%(asctime)s %(levelname)s: %(message)s",
        "datefmt": "%Y-%m-%dT%H:%M:%S%z",
    }
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"default": {"()": JsonFormatter} if log_format == "json" else text},
        "handlers": {"default": {"class": "logging.StreamHandler", "formatter": "default"}},
        "root": {"handlers": ["default"], "level": "WARNING"},
        "loggers": {name: {"level": "INFO"} for name in ("reticent", "uvicorn")},
    }


class RequestLog:
    """Writes each turn's lines at once. ``logging`` would take a tenth of a request's time."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, fields: dict[str, Any]) -> None:
        if not self._lines:
            asyncio.get_running_loop().call_soon(self._write)
        self._lines.append(_line("info", fields))

    def _write(self) -> None:
        lines, self._lines = self._lines, []
        with suppress(OSError):  # the disk that is full may be the log's
            for start in range(0, len(lines), _LINES_PER_WRITE):
                sys.stderr.write("".join(lines[start : start + _LINES_PER_WRITE]))


def _line(level: str, fields: dict[str, Any]) -> str:
    entry = {"time": datetime.now(UTC), "level": level, **fields}
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z).decode()
