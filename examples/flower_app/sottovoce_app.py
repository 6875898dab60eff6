"""Sottovoce's apps, for `flwr run`. Both come from the package installed on each machine."""

from sottovoce.client.deployment.stock import client
from sottovoce.server.stock import server

__all__ = ["client", "server"]
