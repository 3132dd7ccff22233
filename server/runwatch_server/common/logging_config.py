"""One JSON object a line on standard error, from our code and from libraries alike."""

import logging

import structlog
from structlog.typing import Processor


def configure(level: str) -> None:
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(
            logging.getLevelNamesMapping()[level.upper()]
        ),
        logger_factory=lambda *_: logging.getLogger("runwatch"),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(structlog.processors.JSONRenderer(), foreign_pre_chain=stamps))
    # Libraries stay at warnings: their debug lines quote statements and their values.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("runwatch").setLevel(logging.DEBUG)
