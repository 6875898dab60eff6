"""Erase documents, or old runs' records, from a site."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from datetime import datetime
from typing import TYPE_CHECKING

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Outcome
from sottovoce.common.output import counted

if TYPE_CHECKING:
    from sottovoce.client.site.forgetting import Forgetting

_AUDIT = (
    "Audit       of those runs still gives their cost, from the signed ledger. It can no\n"
    "            longer check what was sent, nor measure what that gave away"
)


def _date(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise ArgumentTypeError("give a date such as 2027-03-01") from None


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("site", metavar="SITE", help="the owner's folder, or a backup of it")
    add("file", metavar="FILE", nargs="?", help="the documents to erase; it needs no labels")
    add("--author", action="append", default=[], metavar="NAME", help="erase all by this author")
    add("--before", type=_date, metavar="DATE", help="drop earlier runs' documents and transcripts")
    add_reading_arguments(parser, labelled=False)


def _describe_erasure(done: "Forgetting") -> list[str]:
    personal = "the current run's is refitted" if done.refitted else "none could be refitted"
    lines = [
        f"Found       {done.found:,} of {done.asked:,}, in {counted(len(done.erased), 'run')}",
        "Erased      those documents, and those runs' transcripts. `join` now leaves them out",
        f"Personal    every such model is deleted, and {personal}",
    ]
    if done.found < done.asked:
        lines.insert(1, f"Not found   {done.asked - done.found:,}: a match must be word for word")
    if done.without_authors:
        lines.append(
            f"Not known   who wrote the documents of {counted(done.without_authors, 'run')}: "
            "give the author's texts as a file too"
        )
    if done.exact:
        lines.append(
            f"Exact runs  {len(done.exact):,} lost their shared models, which had no noise. "
            "The other parties keep\n            theirs, and later exact models hold those "
            "documents, outside any ε, until `serve --afresh`"
        )
    return [
        *lines,
        "Remains     their part in noised shared models, and in later ones until `serve --afresh`,",
        "            within the ε that `budget` shows; and keyed digests, by which whoever holds",
        "            this site could confirm a guess of a whole text or name",
        "Elsewhere   your own files, backups, reports and exported models are yours to erase",
    ]


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.site.forgetting import forget

    done = forget(
        arguments.site,
        arguments.file,
        author=arguments.author,
        before=arguments.before,
        options=reading_options(arguments),
    )
    lines = [
        f"Dropped     the documents and transcripts of {counted(len(done.dropped), 'run')}",
        "Remains     their shared models and spent budget, and the current personal model",
    ]
    if arguments.before is None:
        lines = _describe_erasure(done)
    lines += [_AUDIT] * bool(done.erased or done.dropped)
    return Outcome(to_builtins(done), "\n".join(lines))
