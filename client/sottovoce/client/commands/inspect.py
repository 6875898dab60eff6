"""`sottovoce inspect`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Command, Outcome


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file or folder of labelled documents, or -")
    add_reading_arguments(parser)


def _run(arguments: Namespace) -> Outcome:
    from sottovoce.client.tables.inspection import describe_inspection, inspect

    found = inspect(arguments.file, reading_options(arguments))
    return Outcome(asdict(found), describe_inspection(found))


command = Command("Show how a file is read", _add_arguments, _run)
