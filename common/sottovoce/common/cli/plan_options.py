"""The command-line options that make a plan, shared by `simulate` and `init`."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from msgspec.structs import replace

from sottovoce.common.cli.command import given
from sottovoce.common.settings.plan import ModelKind, Plan


def add_plan_arguments(parser: ArgumentParser) -> None:
    default = Plan()
    group = parser.add_argument_group("training and privacy")
    group.add_argument("--model", choices=get_args(ModelKind), help=f"default {default.model}")
    group.add_argument(
        "--balanced", action="store_true", default=None, help="favour rare classes in predictions"
    )
    noise = group.add_mutually_exclusive_group()
    noise.add_argument(
        "--epsilon", type=float, metavar="E", help=f"privacy budget (default {default.epsilon:g})"
    )
    noise.add_argument(
        "--exact", action="store_true", help="add no noise: the model then reveals its documents"
    )
    group.add_argument("--delta", type=float, metavar="D", help=f"default {default.delta:g}")
    group.add_argument(
        "--colluders",
        type=int,
        metavar="N",
        help=f"owners who may side with the coordinator (default {default.colluders})",
    )
    for split in ("validation", "test"):
        group.add_argument(
            f"--{split}-share",
            type=float,
            metavar="F",
            help=f"share of documents held out for {split} (default {getattr(default, split):g})",
        )


def plan_from(arguments: Namespace, base: Plan) -> Plan:
    """`base`, with the options that were given."""
    names = ("model", "balanced", "exact", "epsilon", "delta", "colluders", "dropouts")
    chosen = given(arguments, names)
    shares = given(arguments, ("validation_share", "test_share"))
    chosen |= {name.removesuffix("_share"): share for name, share in shares.items()}
    return replace(base, **chosen)
