"""Add owners to the roster, or remove them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sottovoce.common.cli.command import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FED", help="the coordinator's folder")
    add("cards", nargs="*", metavar="CARD", help="cards from `enrol`; with none, show the roster")
    add("--remove", action="append", default=[], metavar="NAME", help="take an owner off first")
    add("--dealer", metavar="NAME", help="the owner who deals the shared key (default the first)")
    add("--new-key", action="store_true", help="have a new shared key dealt to the same roster")


def run(arguments: Namespace) -> Outcome:
    from sottovoce.common.settings.description import describe_federation
    from sottovoce.server.administration import admit
    from sottovoce.server.stored_runs import FEDERATION_FILE, stored_runs

    federation = admit(
        arguments.folder,
        *arguments.cards,
        remove=arguments.remove,
        dealer=arguments.dealer,
        new_key=arguments.new_key,
    )
    path = Path(arguments.folder) / FEDERATION_FILE
    runs = stored_runs(Path(arguments.folder))
    advice = (
        f"Send {path} to every owner. They compare its fingerprint among themselves,\n"
        "and run `sottovoce join` while you run `sottovoce serve`."
    )
    if any(run.finished for run in runs) and runs[-1].federation().id != federation.id:
        advice += "\nA new shared key will be dealt, so learning starts afresh."
    if len(federation.roster) < federation.plan.fewest_owners:
        advice = f"A run needs at least {federation.plan.fewest_owners} owners."
    data = {
        "fingerprint": federation.fingerprint(),
        "owners": [member.name for member in federation.roster],
        "dealer": federation.dealer,
        "federation": str(path),
    }
    return Outcome(data, f"{describe_federation(federation)}\n\n{advice}")
