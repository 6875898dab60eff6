"""An owner's consent to a federation file. The coordinator wrote it, and could have lied."""

from collections.abc import Callable

from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.key_distribution import key_under
from sottovoce.client.privacy.layout import Site
from sottovoce.common.errors import SottovoceError
from sottovoce.common.output import listed, log
from sottovoce.common.settings.description import changes_between, describe_changes
from sottovoce.common.settings.federation import Federation
from sottovoce.common.storage.formats import Format, as_stored

PINNED = Format("pinned", Federation, earlier={1: as_stored, 2: as_stored})


def held_key(site: Site, federation: Federation) -> SharedKey | None:
    """The shared key that the site has for these terms, or would keep on confirming them."""
    return key_under(site, _pinned(site), federation)


def obtain_consent(
    site: Site, federation: Federation, fingerprint: str | Callable[[], str] | None
) -> None:
    """Pin the terms if `fingerprint` is theirs. Pinned terms need none.

    A roster of the coordinator's own puppets would strip an owner's masks and most of its noise.
    The fingerprint, compared among the owners, shows that all were given the same roster.
    """
    pinned, key = _pinned(site), held_key(site, federation)
    if pinned == federation and not isinstance(fingerprint, str):
        return
    change = ""
    if pinned is not None and pinned != federation:
        change = "the federation file has changed since you confirmed it"
        log.warning("Note: %s\n%s\n", change, describe_changes(pinned, federation))
        change += f" ({listed(changes_between(pinned, federation))})"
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
        if key is not None:
            site.keep_key(key, federation)
        PINNED.write(site.pinned, federation)


def _pinned(site: Site) -> Federation | None:
    return PINNED.read(site.pinned) if site.pinned.exists() else None
