"""Show the words that weigh most, overall or in a text."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from sottovoce.client.commands.using.model_options import (
    add_model_arguments,
    chosen_model,
    model_facts,
)
from sottovoce.common.cli.command import Outcome
from sottovoce.common.output.progress import log

if TYPE_CHECKING:
    from sottovoce.client.using.explanation import Breakdown, Overview


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("text", nargs="?", metavar="TEXT", help="explain this text's score, not the whole model")
    add("--top", type=int, default=15, metavar="N", help="words to show (default %(default)s)")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.using.explanation import explain, overview

    classifier = chosen_model(arguments)
    facts = model_facts(classifier)
    if arguments.text is None:
        found = overview(classifier, Path(arguments.run), arguments.owner, arguments.top)
        return Outcome(to_builtins(found) | facts, _describe_overview(found))
    if os.path.isfile(arguments.text):  # noqa: PTH113  (Path fails on a long text)
        log.warning("TEXT is explained as it stands; to label the file of that name, use `predict`")
    breakdown = explain(classifier, arguments.text)
    return Outcome(
        to_builtins(breakdown) | facts, _describe_breakdown(breakdown, max(arguments.top, 0))
    )


def _describe_overview(overview: Overview) -> str:
    from sottovoce.common.output.display import printable, text_table

    read = f"{overview.documents:,} documents"
    if overview.documents < overview.stored:
        read = f"a sample of {overview.documents:,} of the {overview.stored:,} documents"
    blocks = [f"The words that move scores most, by weight and frequency, in {read}."]
    for label, words in overview.words.items():
        rows = [[printable(one.word), f"{one.weight:+.2f}", f"{one.documents:,}"] for one in words]
        table = text_table([["", "weight", "documents"], *rows]) if rows else "  no word"
        blocks.append(f"Towards {printable(label)}\n{table}")
    return "\n\n".join(blocks)


def _describe_breakdown(breakdown: Breakdown, top: int) -> str:
    from sottovoce.common.output.display import printable, text_table

    shown = [word for word in breakdown.words[:top] if word.weight]
    parts = [(printable(word.word), word.weight) for word in shown]
    if rest := breakdown.words[len(shown) :]:
        parts.append((f"({len(rest):,} more)", sum(word.weight for word in rest)))
    if breakdown.lexicon:
        parts.append(("(lexicon)", breakdown.lexicon))
    if breakdown.encoder:
        parts.append(("(encoder, on the whole text)", breakdown.encoder))
    parts += [("(intercept)", breakdown.intercept), ("= score", breakdown.score)]
    if breakdown.favour:
        parts.append(("(favour, from --balanced)", breakdown.favour))
    label = printable(breakdown.prediction)
    return (
        f"Prediction: {label}, with confidence {breakdown.confidence:.1%}. "
        f"Parts above 0 point to {label}.\n"
        + text_table([[name, f"{weight:+.3f}"] for name, weight in parts])
    )
