"""Progress lines. Library functions log them; the command line shows them on standard error."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("sottovoce")


@contextmanager
def show_progress() -> Iterator[None]:
    handler, level, propagate = logging.StreamHandler(sys.stderr), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
