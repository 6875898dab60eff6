"""What owners and the coordinator must agree on. Nothing here handles a key or a word."""

import os

import lazy_loader

# Flower reports usage and looks for updates unless these are set before it is imported.
# Each of the other packages imports this one before any of its modules.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"

# Public names are listed in `__init__.pyi`. They load on first use, so commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
