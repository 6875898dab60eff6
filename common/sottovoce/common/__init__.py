"""What owners and the coordinator must agree on. Nothing here handles a key or a word."""

import os

# Flower reports usage and looks for updates unless these are set before it is imported.
# Each of the other packages imports this one before any of its modules.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"
