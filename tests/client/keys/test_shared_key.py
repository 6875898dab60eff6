import pytest

from sottovoce.client.keys.shared_key import SharedKey, keygen
from sottovoce.common.errors import SottovoceError
from tests.client.sanitiser import reference

SECRET = b"a secret of thirty-two bytes ..."


def test_derived_bytes_are_hkdf():
    key = SharedKey(SECRET)
    assert key.derive("masks") == reference.derive(SECRET, "masks") != key.derive("noise")
    assert key.fingerprint == reference.derive(SECRET, "fingerprint", 16).hex()


def test_the_secret_is_not_shown():
    assert "thirty" not in repr(SharedKey(SECRET))


@pytest.mark.parametrize("secret", [b"short", SECRET + b".", SECRET.decode(), None])
def test_only_32_bytes_make_a_key(secret):
    with pytest.raises(SottovoceError, match="32 random bytes"):
        SharedKey(secret)


def test_keygen_writes_a_private_file_once(tmp_path, sottovoce_json):
    path = tmp_path / "key"
    printed = sottovoce_json("keygen", path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert "never overwritten" in sottovoce_json("keygen", path, status=1)["error"]
    assert SharedKey.read(path).fingerprint == printed["fingerprint"]
    assert list(tmp_path.iterdir()) == [path]
    assert keygen(tmp_path / "other") != SharedKey.read(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut short or edited"),
        (lambda data: data.replace(b"thirty", b"twenty"), "cut short or edited"),
        (lambda data: data.replace(b"key/1", b"key/2"), "upgrade"),
        (lambda data: SECRET, "not a Sottovoce key"),
    ],
)
def test_a_damaged_key_is_refused(tmp_path, damage, message):
    path = tmp_path / "key"
    SharedKey(SECRET).write(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SottovoceError, match=message):
        SharedKey.read(path)
