"""What runs at the coordinator: secure sums, training and serving."""

from sottovoce.common.exports import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "admit": "roster",
        "init": "roster",
        "serve": "serving",
    },
)
