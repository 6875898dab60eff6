"""What runs at an owner: reading, sanitising, answering requests and predicting."""

from sottovoce.common.exports import lazy_exports

__getattr__ = lazy_exports(__name__, {})
