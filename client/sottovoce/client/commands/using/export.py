"""Write a model to one file, without any document."""

from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a simulation's folder, an owner's site, or one of its runs")
    add("--out", required=True, metavar="FILE", help="where to write the model")
    add("--owner", metavar="NAME", help="in a simulation, whose personal model")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--shared", action="store_true", help="the federation's model (the default)")
    add("--personal", action="store_true", help="the owner's own model, which lies outside ε")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.site.exporting import describe_export, export

    done = export(arguments.run, arguments.out, personal=arguments.personal, owner=arguments.owner)
    return Outcome(to_builtins(done), describe_export(done))
