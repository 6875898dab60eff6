"""Measure a model's quality on a labelled file."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from sottovoce.client.commands.reading_options import (
    add_reading_arguments,
    label_map,
    reading_options,
)
from sottovoce.client.commands.using.model_options import (
    add_model_arguments,
    chosen_model,
    model_facts,
)
from sottovoce.common.cli.command import Outcome
from sottovoce.common.errors import SottovoceError

if TYPE_CHECKING:
    from sottovoce.client.using.evaluation import Comparison

_SCORES = {"accuracy": "accuracy", "macro_f1": "macro F1", "macro_recall": "macro recall"}


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    file = add("file", metavar="FILE", help="labelled documents")
    # nargs="?" would stop options from standing between the two.
    file.required = False
    add(
        "--lexicon", action="store_true", help="score the public lexicon too, or with no RUN, alone"
    )
    add("--word-list", metavar="LIST", help="the same for your own list of words and scores")
    add = parser.add_argument_group("predictions made elsewhere").add_argument
    add("--predictions", action="append", default=[], metavar="OTHER", help="a file; may repeat")
    add("--prediction-column", metavar="COLUMN", help="the column with its labels")
    add("--prediction-map", type=label_map, metavar="OLD=NEW,...", help="rename its labels")
    add("--prediction-encoding", metavar="NAME", help="its encoding, such as cp1251")
    add("--match-by", metavar="COLUMN|order", help="how its rows find their documents")
    add("--partial", action="store_true", help="leave out documents that it has no label for")
    add_reading_arguments(parser)


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.using.evaluation import compare, evaluate_lexicon
    from sottovoce.client.using.outside.predictions import Predictions
    from sottovoce.common.results.result import describe_quality

    options, word_list = reading_options(arguments), arguments.word_list
    if arguments.file is None:
        if arguments.predictions or not (arguments.lexicon or word_list):
            raise SottovoceError("give RUN and FILE, or FILE alone with --lexicon or --word-list")
        quality = evaluate_lexicon(arguments.run, options, word_list=word_list)
        title = "Lexicon" if word_list is None else "Word list"
        return Outcome(to_builtins(quality), describe_quality(quality, title))

    others = [
        Predictions(
            source,
            column=arguments.prediction_column,
            label_map=arguments.prediction_map,
            match_by=arguments.match_by,
            partial=arguments.partial,
            encoding=arguments.prediction_encoding,
        )
        for source in arguments.predictions
    ]
    classifier = chosen_model(arguments)
    found = compare(
        classifier,
        arguments.file,
        *others,
        lexicon=arguments.lexicon,
        word_list=word_list,
        options=options,
    )
    title = "Model" if classifier.personal is None else "Personal model, outside ε"
    comparisons = {"comparisons": to_builtins(found.comparisons)}
    return Outcome(
        {**to_builtins(found.quality), **comparisons, **model_facts(classifier)},
        "\n\n".join([describe_quality(found.quality, title), *map(_describe, found.comparisons)]),
    )


def _describe(comparison: Comparison) -> str:
    from sottovoce.common.output.display import printable, text_table
    from sottovoce.common.results.intervals import in_points, verdict_of, with_span
    from sottovoce.common.results.result import describe_quality

    name = printable(comparison.name)
    rows = [["", "model", "other", "difference, in points"]]
    for score, title in _SCORES.items():
        cells = [with_span(side.estimate(score)) for side in (comparison.model, comparison.other)]
        rows.append([title, *cells, in_points(comparison.difference[score])])
    verdict = {
        "gains": f"The model is more accurate than {name}.",
        "loses": f"The model is less accurate than {name}.",
        "unproven": "These documents do not show that either is more accurate.",
        "unmeasured": "These documents are too few to show that either is more accurate.",
    }[verdict_of(comparison.difference["accuracy"])]
    lines = [
        describe_quality(comparison.other, f"Other, {name}"),
        "",
        f"On the same {comparison.other.documents:,} documents, with 95% intervals:",
        text_table(rows),
        verdict,
    ]
    if comparison.matched_by:
        lines.append(f"Rows were matched by {comparison.matched_by}.")
    if renamed := [f"{old} as {new}" for old, new in comparison.renamed.items() if new]:
        lines.append(printable(f"Labels were read thus: {', '.join(renamed)}."))
    if comparison.left_out:
        lines.append(f"Both sides leave out the {comparison.left_out:,} that it has no label for.")
    return "\n".join(lines)
