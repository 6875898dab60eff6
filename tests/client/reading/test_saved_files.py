import csv
import gzip
import json
from pathlib import Path

import polars as pl
import pytest

from sottovoce.client.reading import read_corpus
from sottovoce.common.errors import SottovoceError

INPUTS = Path(__file__).parents[2] / "fixtures" / "inputs"
EXPORTS = INPUTS.with_name("exports")
EXPECTED = json.loads((INPUTS / "expected.json").read_text())
REFUSALS = {
    "empty.csv": "is empty",
    "header-only.csv": "no documents below the header",
    "two-label-candidates.csv": "'first_rater', 'second_rater'.*--label-column",
}


def by_csv_module(file):
    return [row[:2] for row in csv.reader(file)][1:]


@pytest.mark.parametrize("name", [name for name in EXPECTED if "same_as" in EXPECTED[name]])
def test_each_form_gives_the_clean_files_documents(name, save):
    with (INPUTS / "clean.csv").open(encoding="utf-8", newline="") as file:
        clean = by_csv_module(file)
    for path in INPUTS / name, save(gzip.compress((INPUTS / name).read_bytes()), name + ".gz"):
        corpus = read_corpus(path)
        assert [*map(list, zip(corpus.texts, corpus.labels, strict=True))] == clean
        assert corpus.skipped == ()


@pytest.mark.parametrize("name", [name for name in EXPECTED if "documents" in EXPECTED[name]])
def test_counts(name):
    expected = EXPECTED[name]
    corpus = read_corpus(INPUTS / name)
    assert len(corpus) == expected["documents"]
    assert corpus.classes == expected["classes"]
    assert len(corpus.skipped) == expected["skipped"]


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(name):
    with pytest.raises(SottovoceError, match=REFUSALS[name]):
        read_corpus(INPUTS / name)


@pytest.mark.parametrize(
    ("name", "expected"), json.loads((EXPORTS / "expected.json").read_text()).items()
)
def test_exports(sottovoce_json, name, expected):
    if "refused" in expected:
        with pytest.raises(SottovoceError, match=expected["refused"]):
            read_corpus(EXPORTS / name)
    else:
        found = sottovoce_json("inspect", EXPORTS / name, *expected.get("options", "").split())
        for fact in "documents", "classes", "skipped":
            assert found[fact] == expected[fact]


def test_inspect_command(sottovoce_json):
    found = sottovoce_json("inspect", INPUTS / "empty-cells.csv", "--label-map", "-1=x,Positive=1")
    assert found["classes"] == {"1": 3, "negative": 3}
    assert (found["documents"], found["skipped"], found["skipped_rows"]) == (6, 2, [8, 9])
    assert (found["encoding"], found["text_column"]) == ("utf-8", "text")


@pytest.mark.parametrize("name", ["imdb/test", "domains/test", "chinese/all", "spanish/train"])
def test_public_corpora_agree_with_the_csv_module(data, name):
    with gzip.open(data / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        texts, labels = zip(*by_csv_module(file), strict=True)
    corpus = read_corpus(data / f"{name}.csv.gz")
    assert corpus.texts.to_list() == [text.strip() for text in texts]
    assert corpus.labels.to_list() == list(labels)


def test_the_papers_film_reviews_keep_their_stray_quotation_marks(data):
    path = data / "uci" / "imdb_labelled.txt"
    corpus = read_corpus(path)
    assert corpus.classes == {"0": 500, "1": 500}
    assert "".join(corpus.texts).count('"') == path.read_bytes().count(b'"')


def test_a_workbooks_escapes_are_decoded(tmp_path):
    texts = ["one line\r\nand another", "a literal _x000D_ stays"]
    pl.DataFrame({"text": texts, "label": ["good", "bad"]}).write_excel(tmp_path / "book.xlsx")
    assert list(read_corpus(tmp_path / "book.xlsx").texts) == texts


def test_a_sentence_that_starts_like_a_header_does_not_choose_the_separator(tmp_path):
    texts = ["It works", "Poor construction", "Overall, I would recommend this phone"]
    texts += [f"Slow, but fine {n}" if n % 4 else f"Not bad {n}" for n in range(4)]
    texts += [f"Does not fit {n}" for n in range(20)]
    file = tmp_path / "reviews.txt"
    file.write_text("".join(f"{text}\t{n % 2}\n" for n, text in enumerate(texts)))
    assert read_corpus(file).texts.to_list() == texts
