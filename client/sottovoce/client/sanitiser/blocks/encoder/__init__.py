"""Texts to the unit vectors of a frozen sentence encoder. It needs the extra `encoder`."""

import os

from sottovoce.client.sanitiser.encoder.defaults import DEFAULTS
from sottovoce.client.sanitiser.encoder.loading import download, load

# ONNX Runtime reports to Microsoft, and the hub's client describes its machine, unless these are
# set before they are imported. Nothing above imports either.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

__all__ = ["DEFAULTS", "download", "load"]
