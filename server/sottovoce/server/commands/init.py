"""Found a federation, as its coordinator."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from sottovoce.common.cli.command import Outcome
from sottovoce.common.cli.options import (
    add_encoder_argument,
    add_plan_arguments,
    add_spec_arguments,
    plan_from,
    spec_from,
)
from sottovoce.common.settings.plan import Plan, Unit, default_spec


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FED", help="the coordinator's folder, which must be new")
    add("--labels", required=True, metavar="A,B", help="the classes, as owners' files name them")
    add("--address", required=True, metavar="HOST:PORT", help="where owners reach this machine")
    add(
        "--unit",
        choices=get_args(Unit),
        default=Plan().unit,
        help="what ε protects; with author, owners join with --author-column (default %(default)s)",
    )
    add(
        "--dropouts",
        type=int,
        metavar="N",
        help="let a run go on without up to N owners; the coordinator can then work out one "
        "owner's noisy sums (default 0: a run waits for everyone)",
    )
    add("--word-list", dest="words", metavar="NAME", help="as `sottovoce dictionary LIST` prints")
    add_encoder_argument(parser)
    add_plan_arguments(parser)
    add_spec_arguments(parser)


def run(arguments: Namespace) -> Outcome:
    from sottovoce.server.administration import init
    from sottovoce.server.stored_runs import FEDERATION_FILE

    plan = plan_from(arguments, Plan(unit=arguments.unit))
    federation = init(
        arguments.folder,
        labels=arguments.labels.split(","),
        address=arguments.address,
        plan=plan,
        word_list=arguments.words,
        encoder=arguments.encoder_name,
        spec=spec_from(arguments, default_spec(plan)),
    )
    path = Path(arguments.folder) / FEDERATION_FILE
    return Outcome(
        {"federation": str(path), "address": federation.address, "labels": federation.labels},
        f"Wrote {path} and a certificate for {federation.address}.\n"
        "Next, each owner runs `sottovoce enrol` and sends you its card, for `sottovoce admit`.",
    )
