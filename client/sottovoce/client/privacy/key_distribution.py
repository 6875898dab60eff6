"""The shared key's journey: signed by the dealer, then sealed to one owner (HPKE, RFC 9180).

The coordinator carries the envelopes. It cannot open one, and without the dealer's signature it
cannot make one for a key that it knows.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey

from sottovoce.client.keys.identity import Identity
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.common.errors import Code, Refusal
from sottovoce.common.settings.federation import Federation
from sottovoce.common.settings.signatures import is_signed

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_SIGNATURE_BYTES = 64


def seal_key(key: SharedKey, dealer: Identity, federation: Federation) -> tuple[bytes, ...]:
    """An envelope for each owner, in roster order."""
    context = _context(federation)
    letter = dealer.sign("shared key", context + key.secret) + key.secret
    return tuple(
        _SUITE.encrypt(letter, X25519PublicKey.from_public_bytes(member.exchange_key), context)
        for member in federation.roster
    )


def open_key(envelope: bytes, identity: Identity, federation: Federation) -> SharedKey:
    context = _context(federation)
    try:
        letter = _SUITE.decrypt(envelope, identity.exchange_key(), context)
    except (InvalidTag, ValueError):
        raise Refusal(Code.KEY) from None
    signature, secret = letter[:_SIGNATURE_BYTES], letter[_SIGNATURE_BYTES:]
    dealer = federation.roster[federation.dealer_index()]
    if not is_signed(dealer.signing_key, signature, "shared key", context + secret):
        raise Refusal(Code.KEY)
    return SharedKey(secret)


def _context(federation: Federation) -> bytes:
    """Stops the replay of a key from an earlier roster, which a removed owner would know."""
    return f"sottovoce shared key {federation.fingerprint()} ".encode()
