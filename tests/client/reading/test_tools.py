"""What labelling tools, review sites and survey forms write."""

import csv
import io
import json

import polars as pl
import pytest

from sottovoce.client.reading import read_batches, read_corpus
from sottovoce.common.errors import SottovoceError

A, B, C = "Works very well", "Broke in a week", "Would buy it again"
PAIRS = [(A, "positive"), (B, "negative"), (C, "positive")]
STARS = [(A, "5"), (B, "1"), (C, "5")]
REPLY = "We are sorry to hear this and will look into it"


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(records):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def annotation(*choices):
    results = [
        {"value": {"choices": [*choices]}, "from_name": "sentiment", "type": "choices"},
        {
            "value": {"text": ["Checked with the shop today"]},
            "from_name": "why",
            "type": "textarea",
        },
    ]
    guess = {"result": [{"value": {"choices": ["Neutral"]}}], "score": 0.4}
    return {"id": 1, "result": results, "was_cancelled": False, "prediction": guess}


def task(text, *annotations):
    guesses = [{"result": [{"value": {"choices": ["Neutral"]}}], "score": 0.4}]
    return {"id": 7, "annotations": annotations, "predictions": guesses, "data": {"review": text}}


OPTIONS = [{"id": "positive", "text": "Good"}, {"id": "negative", "text": "Bad"}]
LABELLED = {
    "Label Studio": lambda t, c: task(t, annotation(c)),
    "Label Studio, two agree": lambda t, c: task(t, annotation(c), annotation(c)),
    "Label Studio, short": lambda t, c: {"text": t, "id": 1, "tone": c, "annotator": 1},
    "Label Studio, taxonomy": lambda t, c: task(t, {"result": [{"value": {"taxonomy": [[c]]}}]}),
    "doccano": lambda t, c: {"id": 1, "data": t, "label": [c], "Comments": []},
    "doccano 1.0": lambda t, c: {"text": t, "annotations": [{"label": c, "user": 2}], "meta": {}},
    "Prodigy choice": lambda t, c: {
        "text": t,
        "tokens": [{"text": word, "id": 0} for word in t.split()],
        "options": OPTIONS,
        "accept": [c],
        "answer": "accept",
    },
    "spaCy": lambda t, c: {"text": t, "cats": {k: k == c for k in ("positive", "negative", "x")}},
    "spaCy pairs": lambda t, c: [t, {"cats": {"positive": 0.0, "negative": 0.0, c: 1.0}}],
}
RATED = {
    "Play Console": lambda t, s: {
        "Package Name": "com.example.shop",
        "Reviewer Language": "en",
        "Device": "a phone of some kind",
        "Review Submit Date and Time": "2024-01-01T10:00:00Z",
        "Star Rating": s,
        "Review Title": "",
        "Review Text": t,
        "Developer Reply Text": REPLY,
        "Review OwnerChannel": "https://example.com/review",
    },
    "Play scraper": lambda t, s: {
        "reviewId": "g",
        "userName": "A Google user",
        "content": t,
        "score": s,
        "thumbsUpCount": 0,
        "reviewCreatedVersion": "1.2",
        "replyContent": REPLY,
    },
    "Play scraper for Node": lambda t, s: {
        "score": s,
        "scoreText": s,
        "text": t,
        "replyText": REPLY,
    },
    "Trustpilot page": lambda t, s: {"reviewBody": t, "reviewHeadline": REPLY, "ratingValue": s},
    "Trustpilot business": lambda t, s: {
        "Review Id": "a0f",
        "Review Created (UTC)": "2024-01-01 10:00:00",
        "Review Title": "A note on my order",
        "Review Content": t,
        "Review Stars": s,
        "Source Of Review": "Organic",
        "Company Response": REPLY,
    },
    "Trustpilot API": lambda t, s: {
        "stars": s,
        "text": t,
        "companyReply": {"text": REPLY},
        "consumer": {"numberOfReviews": 3},
        "businessUnit": {"score": {"stars": 4}},
    },
}


@pytest.mark.parametrize("write", [lines, json.dumps])
@pytest.mark.parametrize("tool", LABELLED)
def test_labelling_tools(read, tool, write):
    assert read(write([LABELLED[tool](*pair) for pair in PAIRS]), "export.json") == PAIRS


@pytest.mark.parametrize(("write", "name"), [(lines, "export.jsonl"), (table, "export.csv")])
@pytest.mark.parametrize("site", RATED)
def test_review_sites(read, save, site, write, name):
    content = write([RATED[site](*pair) for pair in STARS])
    assert read(content.encode("utf-16"), name) == STARS
    assert next(read_batches(save(content, name))).texts.to_list() == [A, B, C]


def test_a_list_of_one_label_is_that_label(read, tmp_path):
    records = [{"text": text, "labels": [label]} for text, label in PAIRS]
    records.append({"text": "Not yet labelled", "labels": []})
    assert read(table(records)) == PAIRS
    pl.DataFrame(records).write_parquet(tmp_path / "a.parquet")
    corpus = read_corpus(tmp_path / "a.parquet")
    assert (corpus.classes, corpus.skipped) == ({"negative": 1, "positive": 2}, (4,))


@pytest.mark.parametrize(
    "last",
    [
        task(B, annotation("positive"), annotation("negative")),
        task(B, annotation("positive", "negative")),
    ],
)
def test_annotations_that_differ_are_refused(read, last):
    with pytest.raises(SottovoceError, match="row 2: several labels"):
        read(json.dumps([task(A, annotation("positive")), last]))


def test_prodigys_answers(read):
    def labels(key, *answers):
        records = [{"text": A, key: label, "answer": answer} for label, answer in answers]
        return [label for _, label in read(lines(records))]

    assert labels("label", ("a", "accept"), ("a", "reject"), ("a", "ignore")) == ["a", "not a"]
    assert labels("label", ("pos", "reject"), ("neg", "reject")) == ["neg", "pos"]
    assert labels("label", ("a", "accept"), ("b", "reject"), ("b", "accept")) == ["a", "b"]
    assert labels("accept", (["a"], "accept"), (["b"], "reject"), ([], "ignore")) == ["a"]
    assert labels("label", ("a", "Thank you"), ("b", "reject")) == ["a", "b"]


@pytest.mark.parametrize(
    ("header", "answers"),
    [
        ("How was your stay?,Please tell us why you chose that.", ["Very satisfied", "Poor"]),
        ("Rate us from one to five stars,Tell us more about your visit", ["5", "1"]),
        ("Your overall opinion of the shop,Any other comments or ideas", ["happy", "unhappy"]),
    ],
)
def test_a_header_of_questions_is_no_document(save, header, answers):
    path = save(header + "\n" + f"{answers[0]},{A}\n{answers[1]},{B}\n" * 2)
    assert next(read_batches(path)).texts.to_list() == [A, B, A, B]
    assert read_corpus(path).texts.to_list() == [A, B, A, B]
