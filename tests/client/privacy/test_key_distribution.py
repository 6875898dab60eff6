import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sottovoce.client.keys.identity import Identity
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.key_distribution import open_key, seal_key
from sottovoce.common.errors import Refusal
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.plan import Plan

DEALER, OWNER, OTHER = OWNERS = [Identity(name, name.encode() * 32) for name in "abc"]
FEDERATION = Federation(
    "test", ("no", "yes"), Spec(), Plan(), tuple(owner.member() for owner in OWNERS), dealer="a"
)
KEY = SharedKey(bytes(range(32)))


@given(st.binary(min_size=32, max_size=32))
def test_each_owner_opens_its_own_envelope(secret):
    envelopes = seal_key(SharedKey(secret), OTHER, FEDERATION)
    for owner, envelope in zip(OWNERS, envelopes, strict=True):
        assert secret not in envelope
        assert open_key(envelope, owner, FEDERATION).secret == secret


@pytest.mark.parametrize(
    "envelope",
    [
        seal_key(KEY, DEALER, FEDERATION)[2],
        seal_key(KEY, Identity.generate("a"), FEDERATION)[1],
        seal_key(KEY, DEALER, replace(FEDERATION, id="earlier"))[1],
        b"",
    ],
    ids=["another's", "a stranger's", "replayed", "empty"],
)
def test_no_other_envelope_is_accepted(envelope):
    with pytest.raises(Refusal):
        open_key(envelope, OWNER, FEDERATION)


@given(st.data())
def test_any_change_spoils_an_envelope(data):
    envelope = bytearray(seal_key(KEY, DEALER, FEDERATION)[1])
    envelope[data.draw(st.integers(0, len(envelope) - 1))] ^= data.draw(st.integers(1, 255))
    with pytest.raises(Refusal):
        open_key(bytes(envelope), OWNER, FEDERATION)
