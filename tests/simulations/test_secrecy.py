"""A marker word and the keys must reach no message, error, log or coordinator's file."""

import base64
import logging

import pytest

from sottovoce.client.keys.identity import IDENTITY
from sottovoce.client.privacy.layout import Run
from sottovoce.client.privacy.snapshot import Snapshot
from sottovoce.common.errors import SottovoceError
from sottovoce.common.features.spec import Spec
from sottovoce.common.settings.plan import Plan
from sottovoce.simulations import simulate
from sottovoce.simulations.local_federation import LocalGrid
from tests.federations import KEY, reviews

MARKER = "zanzibarquux"
PAIRS = [(f"{text} {MARKER}", label) for text, label in reviews(200)]


@pytest.fixture
def messages(monkeypatch, caplog):
    """Every message's bytes, as the Grid carries them."""
    caplog.set_level(logging.INFO)
    seen, carry = [], LocalGrid.carry

    def overheard(grid, message):
        frames = carry(grid, message)
        seen.append(b"".join(frames))
        return frames

    monkeypatch.setattr(LocalGrid, "carry", overheard)
    return seen


def assert_absent(secrets, places):
    for secret in secrets:
        for form in (secret, secret.hex().encode(), base64.b64encode(secret)[:-4]):
            assert not any(form in place for place in places)


@pytest.mark.parametrize(("exact", "encoder"), [(False, None), (True, None), (False, "english")])
def test_nothing_secret_reaches_the_coordinator(tmp_path, messages, caplog, exact, encoder):
    out, plan, spec = tmp_path / "run", Plan(exact=exact), Spec(positions=4096)
    done = simulate(PAIRS, owners=3, plan=plan, spec=spec, encoder=encoder, key=KEY, out=out)
    files = [path.read_bytes() for path in (out / "coordinator").iterdir()]
    identities = [IDENTITY.read(path).secret for path in out.glob("owners/*/identity.key")]
    assert len(messages) >= 6 * done.result.rounds and len(files) > done.result.rounds
    assert any(
        MARKER.encode() in path.read_bytes() for path in out.glob("owners/*/runs/*/documents")
    )
    secrets = [MARKER.encode(), KEY.secret, *identities]
    if encoder:
        stored = Run(next(out.glob("owners/*/runs/*"))).read_documents()
        columns = stored.vectorise(KEY, done.classifier.model.spec).columns
        secrets += [stored.embeddings[0, :4].tobytes(), columns[0, -4:].tobytes()]
    assert_absent(secrets, [*messages, *files, caplog.text.encode()])


def test_an_owners_failure_crosses_as_a_code_and_leaves_nothing(
    tmp_path, messages, caplog, monkeypatch
):
    monkeypatch.setattr(Snapshot, "sum", lambda *_: float(PAIRS[0][0]))
    with pytest.raises(SottovoceError, match="no reply") as failure:
        simulate(PAIRS, owners=3, out=tmp_path / "run")
    assert_absent([MARKER.encode()], [*messages, caplog.text.encode(), str(failure.value).encode()])
    assert not list(tmp_path.iterdir())


def test_an_owners_folder_holds_no_other_owners_text(tmp_path):
    simulate(reviews(50), PAIRS, reviews(50, seed=2), spec=Spec(positions=64), out=tmp_path / "run")
    holders = {
        path.relative_to(tmp_path).parts[2][0]
        for path in tmp_path.rglob("*")
        if path.is_file() and MARKER.encode() in path.read_bytes()
    }
    assert holders == {"2"}


def test_message_sizes_do_not_depend_on_an_owners_documents(tmp_path):
    simulate(reviews(2), PAIRS, reviews(900), spec=Spec(positions=4096), out=tmp_path / "run")
    assert (
        len({path.stat().st_size for path in tmp_path.glob("run/owners/*/runs/*/transcript")}) == 1
    )
