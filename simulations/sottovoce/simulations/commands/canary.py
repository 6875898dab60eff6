"""Measure a lower bound on ε with planted documents."""

import textwrap
from argparse import ArgumentParser, Namespace

from sottovoce.common.cli.command import Outcome, given
from sottovoce.common.settings.plan import Plan

_REFUTED = 3  # an exit status, as for a risk beyond `audit --max-risk`


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="take the settings from this simulation or site")
    add("--save", action="store_true", help="keep the result with RUN, for its audit report")
    add("--canaries", type=int, default=40_000, metavar="N", help="default %(default)s")
    add("--seed", type=int, metavar="S", help="fix the canaries, keys and noise")
    add = parser.add_argument_group("settings, without RUN").add_argument
    add("--epsilon", type=float, metavar="E", help=f"default {Plan().epsilon:g}")
    add("--delta", type=float, metavar="D", help=f"default {Plan().delta:g}")
    add("--colluders", type=int, metavar="N", help=f"default {Plan().colluders}")
    add("--owners", type=int, metavar="N", help="default 3")
    add("--encoder", metavar="NAME", help="also attack this sentence encoder's columns")


def run(arguments: Namespace) -> Outcome:
    from msgspec import to_builtins

    from sottovoce.auditor.run.measured_epsilon import describe_epsilon
    from sottovoce.simulations.canaries import canary

    settings = given(arguments, ("epsilon", "delta", "colluders"))
    measured = canary(
        arguments.run,
        plan=Plan(**settings) if settings else None,
        owners=arguments.owners,
        encoder=arguments.encoder,
        canaries=arguments.canaries,
        seed=arguments.seed,
        save=arguments.save,
    )
    figures = {
        "Claimed ε": measured.claimed,
        "Lower bound": measured.lower_bound,
        "Estimate": measured.estimate,
    }
    lines = [
        f"{name:<14}{'unbounded' if value is None else f'{value:.2f}'}"
        for name, value in figures.items()
    ]
    lines += ["", textwrap.fill(describe_epsilon(measured), 100)]
    if arguments.save:
        lines.append(f"The audit of {arguments.run} will now show this.")
    return Outcome(to_builtins(measured), "\n".join(lines), _REFUTED * measured.refuted)
