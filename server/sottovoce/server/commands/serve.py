"""Coordinate a run with the owners on the roster."""

from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome
from sottovoce.common.settings.network import JOIN_SECONDS, ROUND_SECONDS, Deadlines


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FED", help="the coordinator's folder")
    parser.add_argument(
        "--listen", metavar="HOST:PORT", help="where to listen (default the federation's address)"
    )
    for name, default, awaited in (
        ("join", JOIN_SECONDS, "every owner to join"),
        ("round", ROUND_SECONDS, "a round's replies, before stopping the run or dropping an owner"),
    ):
        parser.add_argument(
            f"--{name}-deadline",
            type=float,
            default=default,
            metavar="SECONDS",
            help=f"how long to wait for {awaited} (default {default:g})",
        )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--new-run", action="store_true", help="abandon an interrupted run rather than resume it")
    add("--deliver", action="store_true", help="only hand the last model to owners who missed it")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--build-on", metavar="RUN", help="start from this run's learning (default the last sound)")
    add("--afresh", action="store_true", help="start from nothing that earlier runs learnt")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.common.results.result import beats_guessing, describe_result
    from sottovoce.server.transport.serving import serve

    served = serve(
        arguments.folder,
        listen=arguments.listen,
        deadlines=Deadlines(join=arguments.join_deadline, round=arguments.round_deadline),
        new_run=arguments.new_run,
        deliver=arguments.deliver,
        build_on=arguments.build_on,
        afresh=arguments.afresh,
    )
    ending = "Every owner has the model."
    if served.undelivered:
        ending = (
            f"The model did not reach {', '.join(served.undelivered)}; "
            "`sottovoce serve --deliver` offers it again."
        )
    return Outcome(
        {
            **to_builtins(served.result),
            "beats_guessing": beats_guessing(served.result),
            "out": str(served.folder),
            "undelivered": served.undelivered,
        },
        f"{describe_result(served.result)}\n\n{ending} The run is in {served.folder}",
        status=int(arguments.deliver and bool(served.undelivered)),
    )
