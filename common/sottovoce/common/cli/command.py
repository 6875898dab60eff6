"""A command is a module: its docstring is its summary, and it has `add_arguments` and `run`."""

from argparse import Namespace
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    """A command's result: `data` is printed under `--json`, and `text` otherwise."""

    data: Mapping[str, object]
    text: str
    status: int = 0


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user gave. Each must default to None."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
