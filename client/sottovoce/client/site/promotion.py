"""A new model becomes a site's current one only if it is no worse. The choice is never sent."""

from sottovoce.client.privacy.accounts import Accounts
from sottovoce.client.privacy.documents import DOCUMENTS, Documents
from sottovoce.client.privacy.layout import Run, Site
from sottovoce.client.site.comparison import COMPARISON, ModelCheck, Verdict, compare_runs
from sottovoce.client.using.choosing import CURRENT, Current, latest_run
from sottovoce.client.using.personal.fitting import keep_personal
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import counted, log, step
from sottovoce.common.results.intervals import in_points

ACCEPTED: tuple[Verdict, ...] = ("first", "new_labels", "no_worse")
ALARMING: tuple[Verdict, ...] = ("worse", "reversed", "unchecked")

_REASONS: dict[Verdict, str] = {
    "first": "the site has no earlier one",
    "new_labels": "its labels are new, so no earlier model can be compared with it",
    "no_worse": "it is no worse on your documents",
    "doubtful": "it did worse on your documents, though by little or perhaps by chance",
    "worse": "it is clearly worse on your documents; ask the members to check their labels",
    "reversed": "two of your labels are now the other way round from what the current model "
    "learnt; check your file",
    "unchecked": "the current model could not be compared with it",
}


def hold_current(site: Site) -> None:
    """Before a run: fix which model is current, and judge any that a kill left unjudged."""
    if (latest := latest_run(site)) is None:
        return
    if not site.current.exists():
        CURRENT.write(site.current, Current(latest, latest))
    folder = site.run(latest)
    unjudged = CURRENT.read(site.current).latest != latest
    if unjudged and folder.model.exists() and folder.documents.exists():
        conclude(site, folder, Documents.load(DOCUMENTS.read(folder.documents)))


def conclude(site: Site, folder: Run, documents: Documents) -> None:
    """After a run: fit its personal model, and make it current unless it is worse."""
    run = folder.path.name
    current = CURRENT.read(site.current) if site.current.exists() else None
    if current is not None and run in (current.latest, current.run):  # it was delivered again
        if not folder.personal.exists():
            keep_personal(folder, documents)
        return
    keep_personal(folder, documents)
    comparison = ModelCheck("first")
    if current is not None:
        try:
            with step("Comparing it with the current model", delay=1):
                accounts = Accounts(site, site.read_ledger())
                comparison = compare_runs(accounts, run, current.run, documents)
        except (SottovoceError, OSError) as error:
            log.warning("Note: %s", error)
            comparison = ModelCheck("unchecked", current.run)
    COMPARISON.write(folder.comparison, comparison)
    kept = current is not None and comparison.verdict not in ACCEPTED
    if kept:
        log.warning("Note: the new model is not made current: %s", _REASONS[comparison.verdict])
    CURRENT.write(site.current, Current(current.run if current and kept else run, run))


def describe_comparison(comparison: ModelCheck, run: str, site: str) -> str:
    reason = _REASONS[comparison.verdict]
    lines = [f"Current     the new model, of run {run[:8]}: {reason}"]
    if comparison.verdict not in ACCEPTED:
        lines = [
            f"Current     STILL the model of run {(comparison.against or '')[:8]}",
            f"New model   not used: {reason}",
        ]
    for name, gap in (("Shared", comparison.shared), ("Personal", comparison.personal)):
        if gap is not None:
            which = "that neither model learnt from" if gap.held_out else "(too few were held out)"
            lines.append(
                f"{name:<12}{in_points(gap.difference)} points, new against old, on "
                f"{counted(gap.documents, 'document')} {which}"
            )
    if comparison.verdict not in ACCEPTED:
        lines.append(f"To use it   sottovoce runs {site} --use {run[:8]}")
    return "\n".join(lines)
