"""A federation file in words: what an owner agrees to when it confirms the fingerprint."""

from sottovoce.common.display import printable
from sottovoce.common.federation import Federation


def describe_federation(federation: Federation) -> str:
    plan, spec = federation.plan, federation.spec
    privacy = f"ε = {plan.epsilon:g} a run, at δ = {plan.delta:g}, for each {plan.unit}"
    if plan.exact:
        privacy = "NONE: an exact run adds no noise, so the model can reveal its documents"
    owners = [
        member.name + " (deals the shared key)" * (place == federation.dealer_place())
        for place, member in enumerate(federation.roster)
    ]
    rows = [
        ("Coordinator", federation.address),
        (f"Owners ({len(owners)})", owners[0] if owners else "none yet"),
        *(("", owner) for owner in owners[1:]),
        ("Labels", ", ".join(federation.labels)),
        ("Model", f"{plan.model}, over {spec.positions:,} positions"),
        ("Privacy", privacy),
        ("Colluders", f"up to {plan.colluders} may side with the coordinator"),
        ("Fingerprint", federation.fingerprint()),
    ]
    return "\n".join(f"{title:<14}{printable(value)}" for title, value in rows)
