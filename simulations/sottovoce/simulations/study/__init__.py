"""The paper's experiment, and whether joining a federation is worth it, on any corpora."""

from sottovoce.common.exports import lazy_exports

__getattr__ = lazy_exports(
    __name__, {"Settings": "settings", "Study": "results", "study": "experiment"}
)
