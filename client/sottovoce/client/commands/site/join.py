"""Take part in a run, as an owner."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Outcome
from sottovoce.common.settings.network import JOIN_SECONDS

if TYPE_CHECKING:
    from sottovoce.client.site.preparing import Choices
    from sottovoce.client.site.preview import Offer

NOT_USED = 3  # the exit status of a run that finished, with a model that needs a look

_FINGERPRINT = (
    "Compare this fingerprint with the other owners, by a route that the coordinator does not\n"
    "control. Enter the one that they have: "
)


def add_wait_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--wait",
        type=float,
        default=JOIN_SECONDS,
        metavar="SECONDS",
        help=f"how long to keep trying a silent coordinator (default {JOIN_SECONDS:g})",
    )


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("site", metavar="SITE", help="the owner's folder, from `enrol`")
    add("file", metavar="FILE", help="the owner's labelled documents")
    add("--federation", required=True, metavar="TOML", help="the coordinator's federation.toml")
    add("--fingerprint", metavar="F", help="as agreed with the other owners; asked for if left out")
    add("--author-column", metavar="C", help="who wrote each document, if the unit is the author")
    add("--word-list", metavar="FILE", help="the owners' own list, if a dictionary starts from one")
    add("--encoder", metavar="NAME", help="the federation's encoder: a folder, or one to download")
    add("--key", metavar="KEY", help="deal this shared key, or accept no other")
    add_wait_argument(parser)
    add("--moved", action="store_true", help="SITE was moved here whole, and is not from a backup")
    add("--accept-reading", action="store_true", help="FILE is rightly read unlike the last one")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="show the terms and the documents; send nothing")
    add("--prepare", action="store_true", help="do not connect: ready SITE for a stock SuperNode")
    add_reading_arguments(parser)


def _ask(question: str) -> str:
    print(question, end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline(1000) if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        print(file=sys.stderr)
    return answer


def _accepts_reading() -> bool:
    """Only a person is asked: what is piped in is the fingerprint."""
    question = "The file is not read as the last one was. Is this right? [y/N] "
    return bool(sys.stdin) and sys.stdin.isatty() and _ask(question).strip().lower() in ("y", "yes")


def _choices(arguments: Namespace) -> "Choices":
    given = arguments.fingerprint
    return {
        "fingerprint": partial(_ask, _FINGERPRINT) if given is None else given,
        "accept_reading": arguments.accept_reading or _accepts_reading,
        "options": reading_options(arguments),
        "key": arguments.key,
        "word_list": arguments.word_list,
        "encoder": arguments.encoder,
        "moved": arguments.moved,
    }


def dry_run(arguments: Namespace) -> tuple["Offer", Outcome]:
    from msgspec import to_builtins

    from sottovoce.client.privacy.layout import Site
    from sottovoce.client.site.preparing import rehearse
    from sottovoce.client.site.preview import describe_preview
    from sottovoce.common.settings.description import describe_federation

    site, terms = Site(Path(arguments.site)), Path(arguments.federation)
    offer = rehearse(site, arguments.file, terms, _choices(arguments))
    end = "Nothing was sent."
    if stops := bool(offer.preview.changes) and not arguments.accept_reading:
        end += " An unattended `join` would stop at these changes, without --accept-reading."
    return offer, Outcome(
        {"site": arguments.site, **to_builtins(offer.preview)},
        f"{describe_federation(offer.federation)}\n\n{describe_preview(offer.preview)}\n\n{end}",
        status=int(stops),
    )


def run(arguments: Namespace) -> Outcome:
    if arguments.dry_run:
        return dry_run(arguments)[1]

    from msgspec import to_builtins

    from sottovoce.client.privacy.layout import Site
    from sottovoce.client.site.comparison import COMPARISON
    from sottovoce.client.site.preparing import prepare
    from sottovoce.client.site.promotion import ALARMING, describe_comparison
    from sottovoce.client.site.spending import budget, describe_budget
    from sottovoce.client.transport.joining import join
    from sottovoce.client.using.choosing import current_run
    from sottovoce.client.using.gains import describe_gains, gain
    from sottovoce.common.results.result import beats_guessing, describe_result

    result = (prepare if arguments.prepare else partial(join, wait=arguments.wait))(
        arguments.site,
        arguments.file,
        federation=arguments.federation,
        **_choices(arguments),
    )
    if result is None:
        return Outcome({"site": arguments.site}, f"{arguments.site} is ready for a SuperNode.")
    site = Site(Path(arguments.site))
    folder, current = site.run(result.run), current_run(site)
    left, gains = budget(site.path), gain(folder.path)
    parts = [describe_result(result), describe_budget(left), describe_gains(gains)]
    comparison = COMPARISON.read(folder.comparison) if folder.comparison.exists() else None
    if comparison is not None:
        parts.append(describe_comparison(comparison, result.run, arguments.site))
    alarming = comparison is not None and comparison.verdict in ALARMING
    return Outcome(
        {
            **to_builtins(result),
            "beats_guessing": beats_guessing(result),
            "site": arguments.site,
            "budget": to_builtins(left),
            "gain": to_builtins(gains),
            "current": current,
            "comparison": to_builtins(comparison),
        },
        "\n\n".join(parts),
        status=NOT_USED if alarming and current != result.run else 0,
    )
