import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.client import Classifier, evaluate_lexicon, export_dictionary, read_word_list
from sottovoce.client.keys.shared_key import SharedKey
from sottovoce.client.privacy.layout import Site, simulated_sites
from sottovoce.client.privacy.snapshot import Snapshot
from sottovoce.client.privacy.transcript import read_transcript
from sottovoce.client.sanitiser import tokenise, vectorise
from sottovoce.client.sanitiser.dictionary import Layout, WordList, forms_in
from sottovoce.common.errors import SottovoceError
from sottovoce.common.records import pack
from sottovoce.common.settings.plan import Plan, spec_for
from sottovoce.simulations.simulation import simulate
from tests.federations import KEY, reviews

PLAN = Plan(model="dictionary")
# One word of each class is listed the wrong way round, and two occur in no document.
LISTED = [(f"hint{c}x{n}", (2 * c - 1) * (-1 if n == 0 else 1)) for c in (0, 1) for n in range(8)]
LISTED += [("unseen joy", 2), ("=(", -2)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("dictionary") / "run"
    simulate(reviews(2000), owners=3, plan=PLAN, word_list=LISTED, seed=0, out=out)
    return out


def forms_by_hand(text, entries):
    words, found, covered = text.split(), set(), 0
    for start in range(len(words)):
        ends = [end for end in range(len(words) + 1) if " ".join(words[start:end]) in entries]
        if ends and ends[-1] > covered:
            covered = ends[-1]
            clause = " ".join(words[max(start - 4, 0) : start]).split(",")[-1]
            clause *= words[start] != ","
            found.add(
                entries.index(" ".join(words[start:covered])) + len(entries) * ("not" in clause)
            )
    return found


WORD = st.sampled_from(["a", "b", "c", "not", ","])


@given(
    st.lists(st.lists(WORD, max_size=9).map(" ".join), min_size=1, max_size=4),
    st.sets(st.lists(WORD, min_size=1, max_size=3).map(" ".join), min_size=1, max_size=6),
)
def test_entries_are_found_as_a_plain_search_finds_them(texts, entries):
    entries = tuple(sorted(entries))
    found = forms_in(tokenise(texts), WordList(entries, (1.0,) * len(entries))).toarray()
    assert [set(np.flatnonzero(row)) for row in found] == [forms_by_hand(t, entries) for t in texts]


def test_each_form_has_its_own_position_which_follows_the_key():
    spec = spec_for(PLAN, None)
    ours, theirs = (Layout.of(key, spec).positions for key in (KEY, SharedKey(bytes(32))))
    assert len(set(ours)) == len(ours) > 14_000
    assert (ours == theirs).mean() < 0.001
    assert abs(np.corrcoef(ours, np.arange(len(ours)))[0, 1]) < 0.05


def test_listed_scores_never_show_by_position():
    flipped = [(word, -3.0 * score) for word, score in LISTED]
    matrices = []
    for words in map(read_word_list, (LISTED, flipped)):
        key, spec = SharedKey(KEY.secret, pack(words)), spec_for(PLAN, None, words.name)
        matrices.append(vectorise([text for text, _ in reviews(50)], key, spec).matrix.toarray())
    assert matrices[0].any() and (matrices[0] == matrices[1]).all()


def test_the_coordinator_holds_no_word(run):
    held = [path.read_bytes() for path in (run / "coordinator").rglob("*") if path.is_file()]
    assert held and not any(b"hint" in data for data in [*held, (run / "model").read_bytes()])


def test_an_owners_run_folder_is_enough_to_rebuild_its_vectors(run):
    (folder,) = Site(simulated_sites(run)[0]).runs()
    opening, _, _ = read_transcript(folder.transcript)
    documents = folder.read_documents()
    part = Snapshot.of(documents, SharedKey.read(folder.key), opening.federation).parts["train"]
    hints = [{w for w in text.split() if "hint" in w} for text in documents.texts[part.indices]]
    assert part.vectors.matrix.sum(axis=1).tolist() == list(map(len, hints))


def test_training_corrects_wrong_scores_and_keeps_those_it_cannot_check(run):
    scores = dict(export_dictionary(run).select("word", "score").rows())
    assert scores["hint0x0"] < 0 < scores["hint1x0"]
    assert scores["=("] < 0 < scores["unseen joy"]
    held_out = reviews(500, seed=1)
    before = evaluate_lexicon(held_out, word_list=LISTED).accuracy
    assert Classifier.load(run).score(*zip(*held_out, strict=True)) > before + 0.02


@pytest.mark.parametrize("labels", [("awful", "nice"), ("sad", "glad"), ("z", "a", "m")])
def test_the_totals_say_which_label_is_positive(labels):
    trained = simulate(reviews(1500, labels=labels), owners=3, plan=PLAN, word_list=LISTED, seed=0)
    table = export_dictionary(trained.classifier)
    leanings = dict(table.select("word", "label").rows())
    assert (leanings["=("], leanings["unseen joy"]) == labels[:2]
    if len(labels) == 2:
        assert dict(table.select("word", "score").rows())["unseen joy"] > 0


def test_exported_scores_add_up_to_the_prediction(run, tmp_path, sottovoce_json):
    out = tmp_path / "words.csv"
    assert sottovoce_json("dictionary", run, "--out", out)["words"] == len(LISTED)
    rows = {row["word"]: row for row in csv.DictReader(out.read_text().splitlines())}
    assert "'=(" in rows
    expected = sum(float(rows[word]["score"]) for word in ("(intercept)", "hint0x3", "unseen joy"))
    expected += float(rows["hint1x2"]["negated"])
    text = "Hint0x3, hint0x3 and UNSEEN joy, but not so hint1x2"
    assert Classifier.load(run).decision_function([text])[0] == pytest.approx(expected, abs=1e-4)
    assert read_word_list(out).entries == read_word_list(LISTED).entries
    assert "already exists" in sottovoce_json("dictionary", run, "--out", out, status=1)["error"]


@pytest.mark.parametrize(
    "content",
    [
        b"word,score\ngood,1\nbad,-1\nwell made,1\n",
        b"\xef\xbb\xbfScore;Term\r\n-1,0;BAD\r\n1,0;Good \r\n1,0;well-made\r\n\r\n",
        b"good\t1\nbad\t-1\nwell made\t1\ngood\t1\n",
        b"good,1\nbad,-1\nwell made,1\n:-o,3\n",
        b"word,sentiment\ngood,positive\nbad,Negative\nwell made,pos\n",
        b'{"good": 1, "bad": -1, "well made": 1}',
    ],
)
def test_a_list_has_one_name_however_it_is_saved(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    assert read_word_list(tmp_path / "list") == WordList(("bad", "good", "well made"), (-1, 1, 1))


@pytest.mark.parametrize("score", ["high", "", "nan", "1e400"])
def test_a_bad_score_is_located(tmp_path, score):
    (tmp_path / "list.csv").write_text(f"word,score\ngood,1\nbad,{score}\n")
    with pytest.raises(SottovoceError, match="row 3"):
        read_word_list(tmp_path / "list.csv")


def test_a_word_list_needs_a_dictionary():
    with pytest.raises(SottovoceError, match="--model dictionary"):
        simulate(reviews(30), owners=3, word_list=LISTED)


def test_on_imdb_it_beats_the_untouched_lexicon(data):
    train, test = data / "imdb/train.csv.gz", data / "imdb/test.csv.gz"
    result = simulate(train, test=test, owners=3, plan=PLAN, seed=0).result
    assert result.epsilon <= 3
    assert result.test.accuracy >= evaluate_lexicon(test).accuracy + 0.05
