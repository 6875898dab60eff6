"""The encoder, on real models.

reference.json has the first 16 columns that sentence-transformers 6.3 and PyTorch give in
float32. For the two defaults, they are pooled from the hidden states of layers 10 and 11.
"""

import hashlib
import json
import os
import random
import socket
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sottovoce.common.encoder.local_copies import download, load, obtain_encoder, obtain_pinned
from sottovoce.common.encoder.pin import DEFAULTS, EncoderPin
from sottovoce.common.encoder.pretrained import FILES, REQUIRED, pin_folder, pin_of
from sottovoce.common.errors import SottovoceError

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_bytes())
TEXTS = REFERENCE["texts"]
SMALL = "sentence-transformers/all-MiniLM-L6-v2"
POOLING, PROMPTS = "1_Pooling/config.json", "config_sentence_transformers.json"
LIMITS, LENGTH = "sentence_bert_config.json", "tokenizer_config.json"
PROMPT = {"prompts": {"review": "Review: "}, "default_prompt_name": "review"}
FILLER = "The story takes place in a town by the river, some years after the war. "


def loaded(name):
    return load(obtain_encoder(name))


@pytest.fixture(scope="module")
def english():
    return loaded("english")


def copy_of(name, folder, changes):
    """A model's folder with some settings updated, or files replaced by bytes or removed."""
    source = download(name)
    (folder / "1_Pooling").mkdir()
    for file in FILES:
        change = changes.get(file, ...)
        if isinstance(change, dict):
            change = json.loads((source / file).read_bytes()) | change
        if isinstance(change, dict | list):
            change = json.dumps(change).encode()
        if isinstance(change, bytes):
            (folder / file).write_bytes(change)
        elif change is ... and (source / file).exists():
            (folder / file).symlink_to(source / file)
    return folder


def error_against(case, encoder):
    """The squared error, as a share of how much the reference's texts differ from each other."""
    expected = np.array(REFERENCE["vectors"][case])
    errors = encoder.encode(TEXTS)[:, :16] - expected
    return np.square(errors).mean() / expected.var(axis=0).mean()


def words_read(encoder, text):
    tokenizer = json.loads((download("english") / "tokenizer.json").read_bytes())  # SMALL's too
    words = {number: word for word, number in tokenizer["model"]["vocab"].items()}
    read = " ".join(words[token] for token in encoder._excerpter.excerpt(text)[1:-1])
    return read.replace(" ##", "").replace(" .", ".")


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_default_matches_pytorch_and_its_constants(name):
    assert pin_folder(download(name)) == pin_of(name)
    assert error_against(name, loaded(name)) < 0.04


@pytest.mark.skipif(not os.environ.get("SOTTOVOCE_LARGE_MODELS"), reason="downloads 2.3 GB")
@pytest.mark.parametrize(
    "name",
    [
        "distilbert/distilbert-base-uncased",
        "FacebookAI/roberta-base",
        "FacebookAI/xlm-roberta-base",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_other_architectures_match_pytorch(name):
    assert error_against(name, loaded(name)) < 0.1


@pytest.mark.parametrize(
    ("case", "changes"),
    [
        (SMALL, {}),
        ("cls", {POOLING: {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}}),
        ("max", {POOLING: {"pooling_mode": "max"}}),
        ("prompt", {PROMPTS: PROMPT}),
        ("prompt not pooled", {PROMPTS: PROMPT, POOLING: {"include_prompt": False}}),
    ],
)
def test_a_models_own_settings_are_honoured(case, changes, tmp_path):
    encoder = loaded(copy_of(SMALL, tmp_path, changes))
    errors = {
        other: error_against(other, encoder)
        for other in (SMALL, "cls", "max", "prompt", "prompt not pooled")
    }
    assert min(errors, key=errors.get) == case
    assert errors[case] < 0.1


@settings(max_examples=10)
@given(st.lists(st.text(st.characters(), max_size=30), max_size=10), st.integers(1, 4))
def test_a_vector_depends_on_its_document_alone(english, texts, threads):
    together = english.encode(texts, threads=threads)
    assert together.shape == (len(texts), 384)
    assert together.dtype == np.float32
    assert np.linalg.norm(together, axis=1) == pytest.approx(1, abs=1e-6)
    for text, row in zip(texts[::-1], together[::-1], strict=True):
        assert english.encode([text], threads=1).tobytes() == row.tobytes()


def test_threads_at_work_together_change_nothing_and_report_progress(english):
    texts, done = TEXTS[:3] * 11, []
    together = english.encode(texts, threads=4, progress=done.append)
    assert np.array_equal(together, np.tile(english.encode(TEXTS[:3]), (11, 1)))
    assert len(done) > 1
    assert sum(done) == len(texts)


def test_clutter_is_dropped_and_special_tokens_are_text(english):
    text = "@ann Fish &amp; chips<br /><br />[SEP] https://example.com/a \ud800"
    assert words_read(english, text) == "query : fish & chips [ sep ]"


def test_a_long_text_keeps_its_opinions(english):
    text = FILLER * 20 + "The acting was terrible. " + FILLER * 20 + "I left early."
    assert len(english._excerpter.excerpt(text)) == 128
    assert "the acting was terrible." in words_read(english, text)
    assert words_read(english, text).endswith("i left early.")


@pytest.mark.parametrize("name", ["english", SMALL])
def test_a_huge_text_without_stops_keeps_both_ends(name):
    read = words_read(loaded(name), "first " + "then " * 1_000_000 + "last")
    assert read.removeprefix("query : ").startswith("first then")
    assert read.endswith("then last")


@pytest.mark.parametrize(
    ("name", "digest"), [("english", "6d63eb3adf46e29b"), ("multilingual", "388a2ee3d288e61a")]
)
def test_every_line_of_tokenizers_gives_the_same_tokens(name, digest):
    """The digests are of release 0.2's tokens. CI runs this under tokenizers 0.23 and 1."""
    draws, excerpter = random.Random(0), loaded(name)._excerpter
    pieces = [*map(chr, range(0x3100)), *"".join(TEXTS).split() * 50, *"😀👍🏽中文한글ﬁ１"]
    pieces += [" ", "[SEP]", "</s>", "<mask>"] * 300
    texts = ["".join(draws.choices(pieces, k=draws.randrange(150))) for _ in range(300)]
    tokens = np.concatenate([excerpter.excerpt(text) for text in [*TEXTS, *texts]])
    assert hashlib.sha256(tokens.astype("<i8")).hexdigest()[:16] == digest


@pytest.mark.parametrize("left_out", [(), (POOLING,), FILES[3:]])
def test_a_copy_of_a_default_is_that_default(left_out, tmp_path):
    folder = copy_of("english", tmp_path, dict.fromkeys(left_out))
    assert obtain_encoder(folder) == pin_of("english")


def test_the_digest_covers_every_file(tmp_path):
    digests = {pin_of(download(SMALL)).digest}
    for number, file in enumerate(FILES[:-1]):
        (folder := tmp_path / str(number)).mkdir()
        longer = (download(SMALL) / file).read_bytes() + b" "
        digests.add(pin_of(copy_of(SMALL, folder, {file: longer})).digest)
    assert len(digests) == len(FILES)


def test_the_length_and_width_that_sentence_transformers_6_saves_are_honoured(tmp_path):
    changes = {LIMITS: b"{}", LENGTH: {"model_max_length": 16}, PROMPTS: {"truncate_dim": 16}}
    pin = obtain_encoder(copy_of(SMALL, tmp_path, changes))
    assert pin.width == 16 and len(load(pin)._excerpter.excerpt(FILLER * 3)) == 16
    expected = np.array(REFERENCE["vectors"][SMALL][1])
    assert load(pin).encode([TEXTS[1]])[0] @ expected / np.linalg.norm(expected) > 0.99


@pytest.mark.parametrize(
    ("changes", "digest"),
    [
        ({}, "4558afec94df7dacbce01812cebf22316edd61c71844c7c744357b5c680d7135"),
        ({}, "66375f14e5be7aae33d0163670a56786b135305d84fb4f2039336344dee1811d"),  # no pooling
        (
            {LIMITS: b"{}", LENGTH: {"model_max_length": 16}, PROMPTS: {"truncate_dim": 16}},
            "27c764a75dd162344306dd8e4c15cc791b6fbb50288a35da363b31449946a7db",
        ),
    ],
)
def test_a_pin_of_0_2_keeps_its_vectors_whatever_it_left_unread(changes, digest, tmp_path):
    expected = loaded(SMALL).encode(TEXTS)
    pin = EncoderPin("folder", digest, 384)
    obtain_pinned(copy_of(SMALL, tmp_path, changes), pin)
    assert np.array_equal(load(pin).encode(TEXTS), expected)


@pytest.fixture
def partly_cached(tmp_path, monkeypatch):
    """A cache as transformers leaves it: three of SMALL's files, and no list of the others."""
    source = download(SMALL)
    repository = tmp_path / "hub" / source.parents[1].name
    (snapshot := repository / "snapshots" / source.name).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(source.name)
    for file in REQUIRED:
        (snapshot / file).symlink_to(source / file)
    whole = pin_of(SMALL)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    load.cache_clear()
    return snapshot, whole


def test_a_partly_filled_cache_is_completed_or_refused(partly_cached, monkeypatch):
    _, whole = partly_cached
    with pytest.raises(SottovoceError, match="not on this machine"):
        pin_of(SMALL)
    with monkeypatch.context() as offline, pytest.raises(SottovoceError, match="the whole of"):
        offline.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        obtain_encoder(SMALL)
    assert obtain_encoder(SMALL) == whole


def test_a_pin_keeps_its_commit_when_the_publisher_moves_on(partly_cached, tmp_path):
    snapshot, pin = partly_cached
    assert pin.revision == snapshot.name and pin_of(str(pin)) == pin
    (newer := snapshot.with_name("0" * 40)).mkdir()
    for file in REQUIRED:
        (newer / file).write_text("{}")
    (snapshot.parents[1] / "refs/main").write_text(newer.name)
    with pytest.raises(SottovoceError, match=f"sottovoce encoder {SMALL}@{snapshot.name}"):
        load(pin)
    obtain_pinned(SMALL, pin)
    assert load(replace(pin, revision="")).width == 384  # as 0.2 pinned it
    assert obtain_encoder(pin.source) == pin


def test_another_model_than_the_pinned_one_is_refused():
    pin = obtain_encoder(SMALL)
    for other in (EncoderPin(SMALL, "0" * 64, pin.width), EncoderPin(SMALL, pin.digest, 8)):
        with pytest.raises(SottovoceError, match="not on this machine"):
            load(other)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config.json": {"model_type": "gpt2"}}, "'gpt2' model"),
        ({"config.json": {"auto_map": {"AutoModel": "own.Model"}}}, "changes auto_map"),
        ({"config.json": {"hidden_act": "relu"}}, "changes hidden_act"),
        ({"config.json": {"num_hidden_layers": 7}}, "malformed"),
        ({"config.json": {"num_attention_heads": 7}}, "malformed"),
        ({"config.json": b"{"}, "malformed"),
        ({"tokenizer.json": b"{}"}, "malformed"),
        ({"model.safetensors": b"cut short"}, "malformed"),
        ({"model.safetensors": None}, "has no model.safetensors"),
        ({"tokenizer.json": None}, r"has no tokenizer.json \(transformers"),
        ({POOLING: None}, "has no 1_Pooling/config.json"),
        ({"modules.json": None}, "has no modules.json"),
        ({LIMITS: None, LENGTH: None}, "has no tokenizer_config.json"),
        ({LIMITS: {"document_length": 20}}, "sets document_length"),
        ({PROMPTS: {"truncate_dim": -1}}, "width must be"),
        ({"modules.json": [{"type": "models.Dense", "path": "2_Dense"}]}, "'Dense' module"),
        ({POOLING: {"pooling_mode_max_tokens": True}}, "pools by"),
    ],
)
def test_what_cannot_be_run_is_refused(changes, message, tmp_path):
    with pytest.raises(SottovoceError, match=message):
        loaded(copy_of(SMALL, tmp_path, changes))


def test_loading_never_uses_the_network(english, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    load.cache_clear()
    assert load(pin_of("english")).width == 384
    with pytest.raises(SottovoceError, match="not on this machine"):
        load(EncoderPin("nobody/nothing", "0" * 64, 384))
    with pytest.raises(SottovoceError, match="not on this machine"):
        pin_of("nobody/nothing")
    with pytest.raises(SottovoceError, match="there is no encoder"):
        obtain_encoder("./no/such/folder")
    assert not attempts


def test_telemetry_is_off_before_any_of_the_extra_is_imported():
    script = (
        "import os, sys, sottovoce.common.encoder.local_copies\n"
        "assert not {'onnxruntime', 'huggingface_hub', 'tokenizers'} & set(sys.modules)\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
        "from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY as off\n"
        "assert off"
    )
    others = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", script], env=others, check=True)
