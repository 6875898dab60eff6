"""Which changes to the federation file keep the shared key, as the owner itself decides."""

import pytest
from msgspec.structs import replace

from sottovoce.client.keys.identity import Identity
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.storage.folders import Site
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Plan

A, B, C = (Identity.generate(name).member() for name in "abc")
FIRST = Federation("id", ("bad", "good"), Spec(), Plan(), (A, B, C), "a")
OTHER_EPSILON = replace(FIRST, plan=Plan(epsilon=2))


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ({"plan": Plan("svm", epsilon=1, dropouts=1, balanced=True, test=0.2)}, True),
        ({"address": "localhost:1"}, True),
        ({"roster": (A, B)}, False),  # even if the coordinator leaves the id as it was
        ({"roster": (A, B, Identity.generate("c").member())}, False),
        ({"id": "other"}, False),
        ({"dealer": "b"}, False),
        ({"plan": Plan(exact=True)}, False),
        ({"spec": Spec(positions=2**10)}, False),
        ({"labels": ("no", "yes")}, False),
    ],
)
def test_the_key_outlives_only_harmless_changes(tmp_path, change, kept):
    site = Site(tmp_path, durable=False)
    site.keep_key(SharedKey.generate(), FIRST)
    assert site.key(replace(FIRST, **change)).exists() == kept


def test_keys_of_release_0_1_stay_with_their_files_and_the_first_used_is_carried(tmp_path):
    site, keys = Site(tmp_path, durable=False), {}
    (tmp_path / "keys").mkdir()
    for federation in (FIRST, OTHER_EPSILON):
        keys[federation] = SharedKey.generate()
        keys[federation].write(tmp_path / "keys" / f"{federation.fingerprint()}.key")
    for federation, key in keys.items():
        site.keep_key(key, federation)
    for federation, key in [*keys.items(), (replace(FIRST, address="a:1"), keys[FIRST])]:
        assert SharedKey.read(site.key(federation)).fingerprint == key.fingerprint
