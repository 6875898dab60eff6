"""What ε promises, in the words that a statement and an audit share."""

from collections.abc import Sequence

from sottovoce.common.accounting import auc_ceiling, epsilon_of
from sottovoce.common.output import counted, listed, share
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Plan


def epsilon(rho: float, delta: float) -> str:
    return f"ε = {epsilon_of(rho, delta):.2f}"


def ceiling(rho: float) -> str:
    return share(auc_ceiling(rho))


def guarantee(plan: Plan, rho: float | None, stands: bool = True) -> str:
    """What a run of this cost promises, for a reader who has never met ε."""
    meaning = f"ε (epsilon) limits how far one {plan.unit} can sway what others see"
    if rho is None:
        return f"{meaning}. An exact run has no ε, and can reveal which {plan.unit}s were used."
    return (
        f"{meaning}; lower is more private. {'The noise gives' if stands else 'The record states'} "
        f"{epsilon(rho, plan.delta)}, with a slack (δ) of 1 in {1 / plan.delta:,.0f}. At that ε, "
        f"nobody shown one {plan.unit} that was used and one that was not can pick the used one "
        f"more than {ceiling(rho)} of the time. That is the ceiling; a coin gets 50%."
    )


def parties(federation: Federation, without: Sequence[str] = ()) -> list[tuple[str, str]]:
    """The coordinator and the roster, less those that a run went on `without`."""
    names = [one.name for one in federation.roster if one.name not in without]
    owners = f"{listed(names, 8)}. Up to {federation.plan.colluders} may side with the coordinator."
    return [
        (counted(len(names), "owner"), owners),
        ("Coordinator", federation.address or "None: this was a simulation on one machine"),
    ]


FILTERS = epsilon, ceiling, guarantee, parties, listed
