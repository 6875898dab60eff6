"""Founding a federation, and changing who is in it."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sottovoce.common.encoder.pretrained import pin_of
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.labels import normalise_label
from sottovoce.common.settings.card import read_card
from sottovoce.common.settings.federation import (
    FEDERATION,
    Federation,
    new_key_reason,
    replaced_identities,
)
from sottovoce.common.settings.network import parse_address
from sottovoce.common.settings.plan import Plan, spec_for
from sottovoce.common.storage.files import StrPath, new_folder, write_file
from sottovoce.server.certificates import make_certificates
from sottovoce.server.stored_runs import (
    CERTIFICATE_FILE,
    FEDERATION_FILE,
    open_folder,
    read_federation,
    stored_runs,
)


def init(
    folder: StrPath,
    *,
    labels: Sequence[str],
    address: str,
    plan: Plan | None = None,
    spec: Spec | None = None,
    word_list: str | None = None,
    encoder: StrPath | None = None,
) -> Federation:
    """Make a coordinator's folder, with certificates for `address` and an empty roster.

    `word_list` is the name of the owners' own list for a dictionary, which they keep to themselves.
    `encoder` is a default, a model on this machine, or what `sottovoce encoder` printed.
    """
    place, plan = parse_address(address), plan or Plan()
    if place.ip is not None and place.ip.is_unspecified:
        raise SottovoceError(
            f"owners cannot connect to {place}; give the name or address by which they reach "
            "this machine, and use `serve --listen` to listen on every interface"
        )
    classes = tuple(sorted(map(normalise_label, labels)))
    if "" in classes:
        raise SottovoceError("a label is empty; list them as in --labels negative,positive")
    certificates = make_certificates(place)
    federation = Federation(
        id=secrets.token_hex(16),
        labels=classes,
        spec=spec_for(plan, spec, word_list, None if encoder is None else pin_of(encoder)),
        plan=plan,
        address=str(place),
        certificate=certificates.authority,
    )
    with new_folder(Path(folder)) as draft:
        write_file(draft / CERTIFICATE_FILE, certificates.server, private=True)
        FEDERATION.write(draft / FEDERATION_FILE, federation)
    return federation


def admit(
    folder: StrPath,
    *cards: StrPath,
    remove: Sequence[str] = (),
    dealer: str | None = None,
    new_key: bool = False,
) -> Federation:
    """Take the owners named in `remove` off the roster, then add those on the `cards`.

    Every owner must confirm the changed file. A private federation keeps its shared key and what
    was learnt, unless an owner's identity is replaced or `new_key` is set. The first owner makes
    a new key, unless `dealer` names another. With nothing to change, it only reads the
    federation, which it can do while `serve` runs.
    """
    if not (cards or remove or new_key) and dealer is None:
        return read_federation(Path(folder))
    with open_folder(Path(folder)) as before:
        roster = {member.name: member for member in before.roster}
        for name in dict.fromkeys(remove):
            if roster.pop(name, None) is None:
                raise SottovoceError(f"cannot remove {name!r}: it is not on the roster")
        for card in cards:
            member = read_card(Path(card))
            if roster.setdefault(member.name, member) != member:
                raise SottovoceError(
                    f"{card}: the roster has another owner called {member.name}; "
                    f"to replace it, add --remove {member.name!r}"
                )
        if dealer is None:
            dealer = before.dealer if before.dealer in roster else next(iter(roster), "")
        elif dealer not in roster:
            raise SottovoceError(f"{dealer!r} cannot deal the key: it is not on the roster")
        after = replace(before, roster=tuple(roster.values()), dealer=dealer)
        # An identity may also be replaced in two steps, with runs in between.
        earlier = [run.federation() for run in stored_runs(Path(folder))]
        under_this_key = [before, *(one for one in earlier if one.id == before.id)]
        if new_key or any(replaced_identities(one, after) for one in under_this_key):
            after = replace(after, id=secrets.token_hex(16))
        return _amend(Path(folder), before, after)


def _amend(folder: Path, before: Federation, after: Federation) -> Federation:
    if before.id == after.id and new_key_reason(before, after):
        # So that an owner who skips this file also sees, in any later one, that the key is new.
        after = replace(after, id=secrets.token_hex(16))
    if after != before:
        FEDERATION.write(folder / FEDERATION_FILE, after)
    return after
