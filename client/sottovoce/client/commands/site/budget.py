"""`sottovoce budget`."""

from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Command, Outcome


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", help="the owner's folder")


def _run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.client.site.spending import budget, describe_budget
    from sottovoce.common.output.display import text_table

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


command = Command("Show an owner's spent and remaining privacy budget", _add_arguments, _run)
