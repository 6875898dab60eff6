"""Show how a file is read."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file or folder of labelled documents, or -")
    add_reading_arguments(parser)


def run(arguments: Namespace) -> Outcome:
    from sottovoce.client.reading.inspection import describe_inspection, inspect

    found = inspect(arguments.file, reading_options(arguments))
    return Outcome({**asdict(found), "text_column": found.text_column}, describe_inspection(found))
