"""Show an owner's spent and remaining privacy budget."""

from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", help="the owner's folder")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.site.spending import budget, describe_budget
    from sottovoce.common.output import text_table

    state = budget(arguments.site)
    rows = [
        [
            cost.run,
            "exact" if cost.epsilon is None else f"{cost.epsilon:.2f}",
            str(cost.replies),
            "yes" if cost.finished else "no",
        ]
        for cost in state.runs
    ]
    table = text_table([["run", "ε", "replies", "model"], *rows]) if rows else "No runs yet."
    return Outcome(to_builtins(state), f"{describe_budget(state)}\n\n{table}")
