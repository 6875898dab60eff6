"""Progress lines. Library functions log them; the command line shows them on standard error."""

import logging

log = logging.getLogger("sottovoce")
