import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import load_npz

from sottovoce.client import SharedKey, load_vectors, sanitise
from sottovoce.client.release.sanitising import PLAIN_SPEC
from sottovoce.client.sanitiser import bloom_matrix
from sottovoce.common.errors import SottovoceError

KEY = SharedKey(bytes(32))
ROWS = [("marmalade " * (1 + number), "odd" if number % 2 else "even") for number in range(40)]


@pytest.fixture
def folder(tmp_path):
    lines = ["text,label", *map(",".join, ROWS)]
    (tmp_path / "in.csv").write_text("\n".join(lines))
    KEY.write(tmp_path / "key")
    return tmp_path


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("release") / "vectors.npz"
    sanitise(ROWS, key=KEY, out=path)
    return path


def rewritten(source, target, **changes):
    with np.load(source) as arrays:
        np.savez(target, **{**arrays, **changes})
    return target


def test_the_command_writes_a_private_file_that_scipy_opens(folder, sottovoce_json):
    out = folder / "vectors"
    said = sottovoce_json("sanitise", folder / "in.csv", "--key", folder / "key", "--out", out)
    assert (said["documents"], said["epsilon"], said["spec"]["ngrams"]) == (40, None, [1, 1])
    assert out.stat().st_mode & 0o777 == 0o600
    release, matrix = load_vectors(out, KEY), load_npz(out)
    order = matrix.sum(axis=1).astype(int) - 1
    assert (matrix != bloom_matrix([ROWS[row][0] for row in order], KEY, PLAIN_SPEC)).nnz == 0
    assert list(release.labels) == [ROWS[row][1] for row in order]


def test_the_file_holds_no_word_no_key_and_no_order(stored):
    with zipfile.ZipFile(stored) as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    for secret in (b"marmalade", "marmalade".encode("utf-32-le"), b"in.csv"):
        assert secret not in content
    orders = [tuple(sanitise(ROWS, key=KEY).matrix.sum(axis=1)) for _ in range(2)]
    assert len({*orders, tuple(range(1, 41))}) == 3


def test_randomness_is_fresh_each_time():
    first, second = (sanitise(ROWS, key=KEY, epsilon=1).matrix.sum(axis=0) for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize("name", ["in.csv", "key"])
def test_an_input_is_never_overwritten(folder, name):
    before = (folder / name).read_bytes()
    with pytest.raises(SottovoceError, match="is not a vectors file"):
        sanitise(folder / "in.csv", key=folder / "key", out=folder / name)
    assert (folder / name).read_bytes() == before


def test_an_earlier_vectors_file_is_replaced(folder):
    for epsilon in (None, 2):
        sanitise(ROWS, key=KEY, out=folder / "out.npz", epsilon=epsilon)
    assert load_vectors(folder / "out.npz").epsilon == 2


@pytest.mark.parametrize("epsilon", [0, -1, float("nan"), float("inf")])
def test_a_meaningless_epsilon_is_refused(folder, epsilon):
    with pytest.raises(SottovoceError, match="above 0"):
        sanitise(ROWS, key=KEY, out=folder / "out.npz", epsilon=epsilon)
    assert not (folder / "out.npz").exists()


def test_a_label_that_one_document_has_must_be_declared():
    rows = [*ROWS, ("quince", "rare")]
    with pytest.raises(SottovoceError, match="--labels"):
        sanitise(rows, key=KEY, epsilon=1)
    release = sanitise(rows, key=KEY, epsilon=1, labels=["Rare", "odd", "even", "unused"])
    assert release.header.label_names == ("even", "odd", "rare", "unused")


def test_a_wrong_key_and_a_newer_file_are_named(stored, tmp_path):
    with pytest.raises(SottovoceError, match="different key"):
        load_vectors(stored, SharedKey.generate())
    newer = rewritten(stored, tmp_path / "newer.npz", sottovoce="sottovoce-vectors/9")
    with pytest.raises(SottovoceError, match="upgrade"):
        load_vectors(newer)


@pytest.mark.parametrize(
    "changes",
    [
        {"indices": np.full(40, 2**30, np.int32)},
        {"classes": np.full(40, 9, np.uint8)},
        {"classes": np.array([{}], object)},
        {"header": "{}"},
        {"header": "not JSON"},
    ],
)
def test_arrays_that_do_not_fit_are_refused(stored, tmp_path, changes):
    with pytest.raises(SottovoceError, match="vectors file"):
        load_vectors(rewritten(stored, tmp_path / "bad.npz", **changes))


@given(st.floats(0, 0.999), st.booleans())
def test_damage_gives_a_message_or_the_same_vectors(stored, place, cut):
    data, path = bytearray(stored.read_bytes()), stored.with_name("damaged.npz")
    at = int(place * len(data))
    data[at] ^= 0x55
    path.write_bytes(data[:at] if cut else data)
    try:
        found = load_vectors(path)
    except SottovoceError as error:
        assert "damaged.npz" in str(error)
    else:
        assert not cut
        assert (found.matrix != load_npz(stored)).nnz == 0


def test_randomised_copies_are_one_row_with_one_of_their_labels():
    rows = [(f"word{n} Fine", "a") for n in range(600)] * 3
    rows += [(f"fine  word{n}", "b") for n in range(600)]
    release = sanitise(rows, key=KEY, epsilon=100)
    assert len(release) == 600
    assert np.mean(release.labels == "b") == pytest.approx(1 / 4, abs=0.1)
    assert len(sanitise(rows, key=KEY)) == 2400


def test_a_label_that_only_copies_share_is_not_named():
    with pytest.raises(SottovoceError, match="no other document has this label"):
        sanitise(ROWS + [("quince", "rare")] * 3, key=KEY, epsilon=1)
