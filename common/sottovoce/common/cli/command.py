"""What a package gives the command line: its options, and a function that does the work."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class Outcome(NamedTuple):
    """A command's result: `data` is printed under `--json`, and `text` otherwise."""

    data: Mapping[str, object]
    text: str
    status: int = 0


class Command(NamedTuple):
    summary: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], Outcome]


def given(arguments: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the named options that the user gave. Each must default to None."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
