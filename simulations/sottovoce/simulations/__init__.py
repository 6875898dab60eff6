"""Whole federations on one machine, and the paper's study."""

from sottovoce.common.exports import lazy_exports

__getattr__ = lazy_exports(
    __name__, {"Simulation": "simulation", "canary": "canaries", "simulate": "simulation"}
)
