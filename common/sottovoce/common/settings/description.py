"""A federation file in words: what an owner agrees to when it confirms the fingerprint."""

from sottovoce.common.encoder.pin import describe_encoder
from sottovoce.common.output import counted, printable
from sottovoce.common.settings.federation import Federation


def describe_federation(federation: Federation) -> str:
    plan, spec, pin = federation.plan, federation.spec, federation.spec.encoder
    privacy = f"ε = {plan.epsilon:g} a run, at δ = {plan.delta:g}, for each {plan.unit}"
    if plan.exact:
        privacy = "NONE: an exact run adds no noise, so the model can reveal its documents"
    dropouts = ["none: every total covers the whole roster, and a run waits for a missing owner"]
    if plan.dropouts:
        dropouts = [
            f"a round may leave out up to {counted(plan.dropouts, 'owner')}. By comparing totals,",
            "the coordinator can work out one owner's noisy sums, size and class shares.",
            "ε still holds for each document",
        ]
    owners = [
        member.name + " (deals the shared key)" * (index == federation.dealer_index())
        for index, member in enumerate(federation.roster)
    ]
    model = f"{plan.model}, over {spec.positions:,} positions"
    rows = {
        "Coordinator": [federation.address],
        f"Owners ({len(owners)})": owners or ["none yet"],
        "Labels": [", ".join(federation.labels)],
        "Model": [model + ", favouring rare classes" * plan.balanced],
        "Encoder": [describe_encoder(pin), f"digest {pin.digest}"] if pin else [],
        "Privacy": [privacy],
        "Colluders": [f"up to {plan.colluders} may side with the coordinator"],
        "Dropouts": dropouts,
        "Fingerprint": [federation.fingerprint()],
    }
    return "\n".join(
        f"{'' if number else title:<14}{printable(line)}"
        for title, lines in rows.items()
        for number, line in enumerate(lines)
    )
