"""The `sottovoce` command. Packages add subcommands through entry points."""

import argparse
import gc
import json
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import distribution

from sottovoce.common.command import Command
from sottovoce.common.errors import SottovoceError
from sottovoce.common.process import tune_process
from sottovoce.common.progress import show_progress

# The order of --help, since packaging sorts entry points by name. Any other command comes last.
_ORDER = (
    "simulate", "audit", "predict", "evaluate", "explain", "inspect", "dictionary", "canary",
    "keygen", "sanitise", "fetch", "study", "init", "enrol", "admit", "serve", "join", "budget",
)  # fmt: skip


def launch() -> int:
    """Run the process's own command line."""
    tune_process()
    status = main()
    gc.freeze()  # nothing is gained by collecting garbage on the way out
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    words = sys.argv[1:] if argv is None else list(argv)
    arguments = _parser(words[0] if words else "").parse_args(words)
    # SIGTERM unwinds as Ctrl-C does, so that half-written output is removed.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with show_progress():
            return _run(arguments)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _parser(wanted: str) -> argparse.ArgumentParser:
    package = distribution("sottovoce")
    entries = package.entry_points.select(group="sottovoce.commands")
    parser = argparse.ArgumentParser(
        prog="sottovoce",
        description="Train one sentiment classifier across organisations without sharing text.",
    )
    parser.add_argument("--version", action="version", version=f"sottovoce {package.version}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    ranks = {name: rank for rank, name in enumerate(_ORDER)}
    chosen = entries.select(name=wanted) or entries
    for entry in sorted(chosen, key=lambda entry: ranks.get(entry.name, len(ranks))):
        command: Command = entry.load()
        options = commands.add_parser(entry.name, help=command.summary, description=command.summary)
        command.add_arguments(options)
        options.add_argument("--json", action="store_true", help="print one JSON object")
        options.set_defaults(command=command)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    try:
        outcome = arguments.command.run(arguments)
        if arguments.json:
            print(json.dumps(outcome.data, indent=2, allow_nan=False), flush=True)
        elif outcome.text:
            print(outcome.text, flush=True)
        return int(outcome.status)
    except SottovoceError as error:
        return _fail(arguments, str(error))
    except BrokenPipeError:
        # The reader has left, as `head` does; Python would complain again when it flushes.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        return _fail(arguments, f"{place}{error.strerror or error}")
    except KeyboardInterrupt:
        _fail(arguments, "interrupted")
        return 130


def _fail(arguments: argparse.Namespace, message: str) -> int:
    print(f"sottovoce: {message}", file=sys.stderr)
    if arguments.json:
        print(json.dumps({"error": message}))
    return 1
