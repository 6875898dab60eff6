"""Checking owners' Ed25519 signatures."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def signed_part(purpose: str, data: bytes) -> bytes:
    """What is signed for `data`, so that a signature made for one purpose serves no other."""
    return b"sottovoce " + purpose.encode() + b"\0" + data


def is_signed(public_key: bytes, signature: bytes, purpose: str, data: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, signed_part(purpose, data))
    except (InvalidSignature, ValueError):
        return False
    return True
