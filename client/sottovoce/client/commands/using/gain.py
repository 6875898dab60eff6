"""Show what each owner gains by joining."""

from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a simulation's folder, or an owner's site")
    parser.add_argument("--owner", metavar="NAME", help="in a simulation, only this owner")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.using.gains import describe_gains, gain

    gains = gain(arguments.run, owner=arguments.owner)
    return Outcome(to_builtins(gains), describe_gains(gains))
