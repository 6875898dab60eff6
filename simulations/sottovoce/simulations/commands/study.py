"""Repeat the paper, and see whether joining is worth it."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import get_args

from sottovoce.client.commands.reading_options import add_reading_arguments, reading_options
from sottovoce.common.cli.command import Outcome
from sottovoce.common.cli.options import add_encoder_argument, add_spec_arguments, spec_from
from sottovoce.common.settings.plan import ModelKind, Plan
from sottovoce.simulations.studies.settings import PAPER_SPEC, Settings


def add_arguments(parser: ArgumentParser) -> None:
    default = Settings()
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a corpus and an owner each")
    add("--out", required=True, metavar="DIR", help="a new folder for study.csv and study.html")
    add("--labels", metavar="A,B", help="the classes; by default, those in the files")
    for name, purpose in [
        ("folds", "folds of cross-validation"),
        ("documents", "sample a corpus that has more"),
        ("seed", "fixes samples, folds, keys and noise"),
    ]:
        add(
            f"--{name}", type=int, metavar="N", help=f"{purpose} (default {getattr(default, name)})"
        )
    add("--processes", type=int, metavar="N", help="how many to work at once (default: one a core)")

    # Here --positions and --hashes are lists, which take the place of the usual single values.
    parser.conflict_handler = "resolve"
    sweep = parser.add_argument_group("the paper's sweep")
    joint = parser.add_argument_group("the federated trade-off")
    add_reading_arguments(parser)
    add_spec_arguments(parser)
    for group, name, kind, letter, purpose in [
        (sweep, "positions", int, "M", "lengths of a Bloom vector"),
        (sweep, "hashes", int, "K", "hash values for each term"),
        (sweep, "classifiers", str, "NAME", "which to train"),
        (joint, "epsilons", float, "E", "privacy budgets"),
        (joint, "owner_counts", int, "N", "numbers of owners to deal the documents out to"),
    ]:
        group.add_argument(
            f"--{name.replace('_', '-')}",
            dest=f"all_{name}",
            type=_list_of(kind),
            metavar=f"{letter},...",
            help=f"{purpose} (default {', '.join(map(str, getattr(default, name)))})",
        )
    add = joint.add_argument
    add(
        "--epsilon",
        type=float,
        default=default.plan.epsilon,
        metavar="E",
        help="the budget for --owner-counts (default %(default)g)",
    )
    add(
        "--model",
        choices=get_args(ModelKind),
        default=default.plan.model,
        help="default %(default)s",
    )
    add("--owners", type=int, metavar="N", help="deal the documents out (default for one file: 3)")
    add("--skew", type=float, metavar="ALPHA", help="skew each owner's labels; lower is more")
    add("--owner-column", metavar="C", help="the column that names each document's owner")
    add("--author-column", metavar="C", help="protect all of one author's documents together")
    add_encoder_argument(parser)
    add("--no-sweep", dest="sweep", action="store_false", help="only ask whether joining pays")
    add("--no-federation", dest="federation", action="store_false", help="run the sweep alone")


def _list_of(kind: Callable[[str], object]) -> Callable[[str], tuple[object, ...]]:
    def parse(text: str) -> tuple[object, ...]:
        try:
            return tuple(kind(item.strip()) for item in text.split(","))
        except ValueError:
            raise ArgumentTypeError("give numbers with commas between them, as in 2,10") from None

    return parse


def run(arguments: Namespace) -> Outcome:
    from sottovoce.simulations.studies.results import PAGE, TABLE
    from sottovoce.simulations.studies.study import study

    given = {
        name: value
        for name in (field.name for field in fields(Settings))
        if (value := getattr(arguments, f"all_{name}", getattr(arguments, name, None))) is not None
    }
    spec = spec_from(arguments, PAPER_SPEC)
    plan = Plan(model=arguments.model, epsilon=arguments.epsilon)
    result = study(
        *arguments.files,
        out=arguments.out,
        settings=Settings(**given, spec=spec, plan=plan),
        owners=arguments.owners,
        skew=arguments.skew,
        labels=arguments.labels and arguments.labels.split(","),
        encoder=arguments.encoder_name,
        options=reading_options(arguments),
        processes=arguments.processes,
    )
    page, table = (str(Path(arguments.out) / name) for name in (PAGE, TABLE))
    return Outcome(
        result.as_json() | {"page": page, "table": table},
        f"{result.as_text()}\n\nThe page is {page}, and every figure is in {table}",
    )
