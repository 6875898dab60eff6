"""List a site's runs, and choose the current one."""

from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", help="the owner's folder")
    parser.add_argument("--use", metavar="RUN", help="make this run's model the current one")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.site.listing import describe_runs, runs

    past = runs(arguments.site, use=arguments.use)
    current = next((one.run for one in past if one.current), None)
    return Outcome({"current": current, "runs": to_builtins(past)}, describe_runs(past))
