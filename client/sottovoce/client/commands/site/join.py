"""`sottovoce join`."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Command, Outcome
from sottovoce.common.settings.deadlines import JOIN_SECONDS


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("site", metavar="SITE", help="the owner's folder, from `enrol`")
    add("file", metavar="FILE", help="the owner's labelled documents")
    add("--federation", required=True, metavar="TOML", help="the coordinator's federation.toml")
    add("--fingerprint", metavar="F", help="as agreed with the other owners; asked for if left out")
    add("--author-column", metavar="C", help="who wrote each document, if the unit is the author")
    add("--word-list", metavar="FILE", help="the owners' own list, if a dictionary starts from one")
    add("--encoder", metavar="NAME", help="the federation's encoder: a folder, or one to download")
    add("--key", metavar="KEY", help="deal this shared key, or accept no other")
    add(
        "--wait",
        type=float,
        default=JOIN_SECONDS,
        metavar="SECONDS",
        help=f"how long to keep trying a silent coordinator (default {JOIN_SECONDS:g})",
    )
    add("--moved", action="store_true", help="SITE was moved here whole, and is not from a backup")
    add("--prepare", action="store_true", help="do not connect: ready SITE for a stock SuperNode")
    add_reading_arguments(parser)


def _ask() -> str:
    print(
        "Compare this fingerprint with the other owners, by a route that the coordinator does not\n"
        "control. Enter the one that they have: ",
        end="",
        file=sys.stderr,
        flush=True,
    )
    answer = sys.stdin.readline(1000) if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    return answer


def _run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.site.spending import budget, describe_budget
    from sottovoce.client.transport.joining import join, prepare
    from sottovoce.client.using.gains import describe_gains, gain
    from sottovoce.common.results.result import describe_result

    result = (prepare if arguments.prepare else partial(join, wait=arguments.wait))(
        arguments.site,
        arguments.file,
        federation=arguments.federation,
        fingerprint=_ask if arguments.fingerprint is None else arguments.fingerprint,
        options=reading_options(arguments),
        key=arguments.key,
        word_list=arguments.word_list,
        encoder=arguments.encoder,
        moved=arguments.moved,
    )
    if result is None:
        return Outcome({"site": arguments.site}, f"{arguments.site} is ready for a SuperNode.")
    left, gains = budget(arguments.site), gain(arguments.site)
    return Outcome(
        {
            **to_builtins(result),
            "site": arguments.site,
            "budget": to_builtins(left),
            "gain": to_builtins(gains),
        },
        f"{describe_result(result)}\n\n{describe_budget(left)}\n\n{describe_gains(gains)}\n\n"
        f"`predict`, `evaluate`, `explain` and `audit` now work on {arguments.site}",
    )


command = Command("Take part in a run, as an owner", _add_arguments, _run)
