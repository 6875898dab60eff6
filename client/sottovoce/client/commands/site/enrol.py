"""Make an owner's identity, card and policy."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import get_args

from sottovoce.common.cli.command import Outcome, given
from sottovoce.common.settings.plan import Unit

_POLICY_OPTIONS = ("epsilon_per_run", "epsilon_total", "unit", "allow_exact")


def epsilons(text: str) -> list[float]:
    return [float(part.replace("exact", "inf")) for part in text.split(",")]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE", help="the owner's folder, which must be new")
    parser.add_argument("--name", required=True, help="the name that the other owners will see")
    add = parser.add_argument_group("policy (SITE/policy.toml can be edited later)").add_argument
    add("--epsilon-per-run", type=float, metavar="E", help="the most that one run may spend")
    add("--epsilon-total", type=float, metavar="E", help="the most that all runs may spend")
    add("--unit", choices=get_args(Unit), help="with author, refuse to protect only documents")
    add("--allow-exact", action="store_true", default=None, help="agree to runs without noise")
    add = parser.add_argument_group("after a loss").add_argument
    add("--restore", metavar="BACKUP", help="carry over this site's runs, policy and spent budget")
    add(
        "--spent",
        type=epsilons,
        metavar="E,E",
        help="the ε of each run begun since the backup, or `exact`; 0 if there was none",
    )


def run(arguments: Namespace) -> Outcome:
    from msgspec.structs import replace

    from sottovoce.client.privacy.layout import Site
    from sottovoce.client.privacy.policy import POLICY, Policy
    from sottovoce.client.site.enrolment import enrol

    policy = Policy()
    if arguments.restore:
        backup = Site(Path(arguments.restore))
        backup.require()
        policy = POLICY.read(backup.policy)
    policy = replace(policy, **given(arguments, _POLICY_OPTIONS))
    card = enrol(
        arguments.site,
        name=arguments.name,
        policy=policy,
        restore=arguments.restore,
        spent=arguments.spent,
    )
    path = Site(Path(arguments.site)).policy
    return Outcome(
        {"name": arguments.name, "card": str(card), "policy": str(path)},
        f"Send {card} to the coordinator. It holds no secret.\n"
        f"{path} allows ε = {policy.epsilon_per_run:g} a run and {policy.epsilon_total:g} in all, "
        f"and {'also' if policy.allow_exact else 'no'} exact runs.",
    )
