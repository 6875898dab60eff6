"""`sottovoce evaluate`."""

from argparse import ArgumentParser, Namespace

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.command import Command, Outcome


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a simulation's folder, or an owner's site")
    parser.add_argument("file", metavar="FILE", help="labelled documents")
    add_reading_arguments(parser)


def _run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.evaluation import evaluate
    from sottovoce.common.result import describe_quality

    quality = evaluate(arguments.run, arguments.file, reading_options(arguments))
    return Outcome(to_builtins(quality), describe_quality(quality, "Model"))


command = Command("Measure a model's quality on a labelled file", _add_arguments, _run)
