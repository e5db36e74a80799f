"""Structured logs on standard error: JSON lines, or plain ones in a terminal."""

import logging
import sys
from contextlib import suppress

import structlog


class _Lines(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # A full disk or a closed pipe must not end the loop that reports it.
            super().msg(message)

    debug = info = warning = error = exception = msg


def configure(level: str) -> None:
    # Plain tracebacks only: those that show local variables would show job inputs.
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    render: list[structlog.typing.Processor] = (
        [
            structlog.dev.ConsoleRenderer(
                exception_formatter=structlog.dev.plain_traceback, repr_native_str=True
            )
        ]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[*shared, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Lines(sys.stderr),
        cache_logger_on_first_use=True,
    )
    libraries = logging.StreamHandler()
    libraries.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
