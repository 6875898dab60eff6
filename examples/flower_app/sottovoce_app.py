"""Sottovoce's apps, for `flwr run`. Both come from the package installed on each machine."""

from sottovoce.client.transport.supernode import client
from sottovoce.server.transport.superlink import server

__all__ = ["client", "server"]
