"""Where a simulation's folder keeps each party's files.

Like an owner's run folder, it has `model`, `shared.key` and `result.json` at the top.
"""

from pathlib import Path

OWNERS = "owners"
COORDINATOR = "coordinator"


def is_simulation(folder: Path) -> bool:
    return (folder / OWNERS).is_dir()


def simulated_sites(folder: Path) -> list[Path]:
    """The owners' sites, in roster order; none if this is not a simulation's folder."""
    return sorted(path.parent for path in folder.glob(f"{OWNERS}/*/ledger"))
