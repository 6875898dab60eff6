"""An owner's consent to a federation file. The coordinator wrote it, and could have lied."""

from collections.abc import Callable

from sottovoce.client.identity import IDENTITY
from sottovoce.client.ledger import read_ledger
from sottovoce.client.policy import POLICY
from sottovoce.client.site import Site
from sottovoce.common.accounting import epsilon_of, rho_of
from sottovoce.common.errors import Code, Refusal, SottovoceError
from sottovoce.common.federation import Federation
from sottovoce.common.formats import Format, as_stored
from sottovoce.common.progress import log
from sottovoce.common.terms import describe_federation

PINNED = Format("pinned", Federation, earlier={1: as_stored})


def check_terms(site: Site, federation: Federation, run: str) -> None:
    """Refuse a plan that the policy would stop part-way. What `run` has spent counts towards it.

    This saves budget and explains; what protects the owner is the check on each request.
    """
    policy, plan = POLICY.read(site.policy), federation.plan
    others = read_ledger(site.ledger, IDENTITY.read(site.identity)).rho(without=run)
    cost = 0.0 if plan.exact else rho_of(plan.epsilon, plan.delta)
    left = max(0.0, rho_of(policy.epsilon_total, policy.delta) - others)
    asked = f"it asks for ε = {plan.epsilon:g} at δ = {plan.delta:g}"
    problems = [
        (code, text)
        for code, broken, text in (
            (
                Code.EXACT,
                plan.exact and not policy.allow_exact,
                "it is an exact run, with no noise, and allow_exact is false",
            ),
            (
                Code.RUN_BUDGET,
                cost > rho_of(policy.epsilon_per_run, policy.delta),
                f"{asked}, and epsilon_per_run is {policy.epsilon_per_run:g} at {policy.delta:g}",
            ),
            (
                Code.TOTAL_BUDGET,
                cost > left,
                f"{asked}, and the budget has only ε = {epsilon_of(left, policy.delta):.2f} left "
                f"of epsilon_total = {policy.epsilon_total:g}",
            ),
            (
                Code.FEDERATION,
                plan.colluders < policy.colluders,
                f"it allows for {plan.colluders} colluding, and colluders is {policy.colluders}",
            ),
            (
                Code.FEDERATION,
                (policy.unit, plan.unit) == ("author", "document"),
                "it protects single documents, and unit is author",
            ),
            (
                Code.COHORT,
                len(federation.roster) < policy.smallest_cohort,
                f"it has {len(federation.roster)} owners, and smallest_cohort is "
                f"{policy.smallest_cohort}",
            ),
        )
        if broken
    ]
    if problems:
        reasons = "; ".join(text for _, text in problems)
        raise Refusal(problems[0][0], f"your policy, {site.policy}, forbids this run: {reasons}")


def obtain_consent(
    site: Site, federation: Federation, fingerprint: str | Callable[[], str] | None
) -> None:
    """Show the terms, and pin them if `fingerprint` is theirs. Pinned terms need none.

    A roster of the coordinator's own puppets would strip an owner's masks and most of its noise.
    The fingerprint, compared among the owners, shows that all were given the same roster.
    """
    log.info("%s\n", describe_federation(federation))
    pinned = PINNED.read(site.pinned) if site.pinned.exists() else None
    if pinned == federation and not isinstance(fingerprint, str):
        return
    change = ""
    if pinned is not None and pinned != federation:
        changes = _changes(pinned, federation)
        change = f"the federation file has changed since you confirmed it ({changes})"
        log.warning("Note: %s", change)
    answer = (fingerprint() if callable(fingerprint) else fingerprint) or ""
    if not answer.strip():
        raise SottovoceError(
            f"{change or 'the federation file is not confirmed'}; compare its fingerprint with "
            "the other owners, not through the coordinator, and give it with --fingerprint"
        )
    if "".join(answer.split()).lower() != federation.fingerprint():
        raise SottovoceError(
            "that is not this federation file's fingerprint, so the file is not the one that the "
            f"other owners have{change and f': {change}'}. Nothing was sent"
        )
    if pinned != federation:
        PINNED.write(site.pinned, federation)


def _changes(old: Federation, new: Federation) -> str:
    before, after = ({member.name: member for member in one.roster} for one in (old, new))
    changes = [f"{name} removed" for name in before if name not in after]
    for name, member in after.items():
        if before.get(name) != member:
            changes.append(f"{name} has new keys" if name in before else f"{name} added")
    for field in ("labels", "spec", "plan", "dealer", "address", "certificate"):
        if getattr(old, field) != getattr(new, field):
            changes.append(f"different {field}")
    return ", ".join(changes) or "a new shared key"
