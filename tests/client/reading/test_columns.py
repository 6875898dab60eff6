import pytest

from sottovoce.client.reading import ReadOptions, read_batches, read_corpus
from sottovoce.common.errors import SottovoceError

TEXTS = [f"The {thing} came on time" for thing in ("kettle", "lamp", "rug", "desk", "pan", "mat")]


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("restaurant,text\n", "{place},{text}\n"),
        ("text,city,date\n", "{text},{place},2024-01-0{n}\n"),
        ("id,text,verified,likes\n", "{n},{text},{bit},{n}\n"),
        ("text,year\n", "{text},202{bit}\n"),
        ("", "{n}\t{place}\t{text}\n"),
        ("text,prediction,confidence,p_0,p_1\n", "{text},positive,0.9,0.1,0.9\n"),
        ("text,pos_votes,neg_votes\n", "{text},{n},{bit}\n"),
        ("id,text,note\n", "{n},{text},{place}\n"),
    ],
)
def test_a_column_is_not_the_label_for_want_of_another(read, header, pattern):
    rows = [
        pattern.format(place=("Roma", "Old Mill")[n % 2], text=text, n=n + 1, bit=n % 2)
        for n, text in enumerate(TEXTS)
    ]
    with pytest.raises(SottovoceError, match=r"no evident label column.*--label-column"):
        read(header + "".join(rows))


@pytest.mark.parametrize("header", ["text,y\n", ""])
def test_codes_beside_texts_are_labels(read, header):
    pairs = [(text, str(n % 2)) for n, text in enumerate(TEXTS)]
    assert read(header + "".join(f"{text},{label}\n" for text, label in pairs)) == pairs


@pytest.mark.parametrize("other", ["comment", "notes", "review_notes"])
@pytest.mark.parametrize("filler", ["", "ok", "12"])
@pytest.mark.parametrize("texts", [TEXTS, [f"Nice {text.split()[1]}" for text in TEXTS]])
def test_one_long_cell_never_moves_the_text_column(save, other, filler, texts):
    def chosen(last):
        cells = [filler] * (len(texts) * 5 - 1) + [last]
        rows = [
            f"{text},{cell},{n % 2}\n"
            for n, (text, cell) in enumerate(zip(texts * 5, cells, strict=True))
        ]
        try:
            return next(read_batches(save(f"Meinung,{other},label\n" + "".join(rows)))).texts[0]
        except SottovoceError:
            return None

    assert len({chosen(filler), chosen("a very long remark " * 30)} - {None}) <= 1


@pytest.mark.parametrize("header", ["Palaute,Luokka\n", "text,verdict\n", ""])
@pytest.mark.parametrize("labels", [("kehu", "moite"), ("Thumbs up", "Thumbs down")])
def test_a_few_repeated_values_beside_texts_are_labels(read, header, labels):
    rows = "".join(f"{text},{labels[n % 2]}\n" for n, text in enumerate(TEXTS))
    assert read(header + rows) == [(text, labels[n % 2].lower()) for n, text in enumerate(TEXTS)]


def label_column(*names):
    rows = [{"text": text, **dict.fromkeys(names, n % 3)} for n, text in enumerate(TEXTS)]
    return read_corpus(rows).reading.label_columns


@pytest.mark.parametrize(
    ("rating", "other"),
    [
        ("overall", "votes_pos_neg_diff"),
        ("Rating", "AvgRating"),
        ("rating", "rating_food"),
        ("Reviewer_Score", "Average_Score"),
        ("stars", "Mean rating"),
        *[(name, "visits") for name in ["nps", "NPS score", "Note", "Puntuación", "avaliacao"]],
        *[
            (name, "visits")
            for name in ["Ocena", "Puan", "Оценка", "评分", "評価", "평점", "التقييم"]
        ],
    ],
)
def test_the_rating_is_known_among_other_figures(rating, other):
    assert label_column(other, rating) == (rating,)


def test_only_scores_make_a_pair():
    assert label_column("mean pos", "neg_score") == ("mean pos", "neg_score")
    assert label_column("positive_votes_up", "negative_words", "stars") == ("stars",)
    with pytest.raises(SottovoceError, match="both scores"):
        read_corpus([{"text": "Fine", "a": 1}], ReadOptions(score_columns=("a", "A")))


@pytest.mark.parametrize("names", [("rating", "review_rating"), ("class", "food_rating")])
def test_a_plain_name_does_not_beat_what_may_be_the_writers_rating(names):
    with pytest.raises(SottovoceError, match="could be in any of"):
        label_column(*names)
