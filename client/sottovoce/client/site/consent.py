"""An owner's consent to a federation file. The coordinator wrote it, and could have lied."""

from collections.abc import Callable

from sottovoce.client.privacy.storage.folders import Site
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output.progress import log
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.formats import Format, as_stored

PINNED = Format("pinned", Federation, earlier={1: as_stored})


def obtain_consent(
    site: Site, federation: Federation, fingerprint: str | Callable[[], str] | None
) -> None:
    """Pin the terms if `fingerprint` is theirs. Pinned terms need none.

    A roster of the coordinator's own puppets would strip an owner's masks and most of its noise.
    The fingerprint, compared among the owners, shows that all were given the same roster.
    """
    pinned = PINNED.read(site.pinned) if site.pinned.exists() else None
    if pinned == federation and not isinstance(fingerprint, str):
        return
    change = ""
    if pinned is not None and pinned != federation:
        changes = changes_between(pinned, federation)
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


def changes_between(old: Federation, new: Federation) -> str:
    before, after = ({member.name: member for member in one.roster} for one in (old, new))
    changes = [f"{name} removed" for name in before if name not in after]
    for name, member in after.items():
        if before.get(name) != member:
            changes.append(f"{name} has new keys" if name in before else f"{name} added")
    for field in ("labels", "spec", "plan", "dealer", "address", "certificate"):
        if getattr(old, field) != getattr(new, field):
            changes.append(f"different {field}")
    return ", ".join(changes) or "a new shared key"
