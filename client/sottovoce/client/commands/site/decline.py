"""Tell the coordinator that you stay out of a run."""

from argparse import ArgumentParser, Namespace

from sottovoce.client.commands.site.join import add_wait_argument
from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("site", metavar="SITE", help="the owner's folder, from `enrol`")
    add("--federation", required=True, metavar="TOML", help="the coordinator's federation.toml")
    add_wait_argument(parser)


def run(arguments: Namespace) -> Outcome:
    from sottovoce.client.transport.declining import decline

    decline(arguments.site, federation=arguments.federation, wait=arguments.wait)
    return Outcome(
        {"site": arguments.site, "declined": True},
        "Told the coordinator that you decline this run. No reason was sent.",
    )
