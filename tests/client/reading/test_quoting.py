import pytest
from hypothesis import given
from hypothesis import strategies as st

from sottovoce.common.errors import SottovoceError

PAIRS = [(f"Review number {n}", str(n % 2)) for n in range(300)]


def content(pairs, separator):
    return "".join(f"{text}{separator}{label}\n" for text, label in [("text", "label"), *pairs])


@given(first=st.integers(0, 290), gap=st.integers(2, 299), separator=st.sampled_from(",;\t"))
def test_two_stray_marks_never_swallow_the_rows_between(read, first, gap, separator):
    pairs, last = list(PAIRS), min(first + gap, 299)
    pairs[first], pairs[last] = ('"Best ever', "1"), ('Only 5"', "0")
    if separator == "\t":
        assert read(content(pairs, separator)) == pairs
    else:
        with pytest.raises(SottovoceError, match=f"line {first + 2}: a quotation mark"):
            read(content(pairs, separator))


@pytest.mark.parametrize("chunk", [64, 1000, 2**22])
def test_a_stray_mark_changes_no_other_row(read, monkeypatch, chunk):
    monkeypatch.setattr("sottovoce.client.reading.sources.CHUNK_BYTES", chunk)
    written = [('"Dull', "0"), *PAIRS, ('"Two\nlines ""here"""', "1")]
    assert read(content(written, "\t")) == [*written[:-1], ('Two\nlines "here"', "1")]


@pytest.mark.parametrize(
    "text", ["Hi,\nfine", "Paid 1,500\nthanks", "Good, cheap\nFast, neat\nBye"]
)
def test_prose_over_several_lines_is_one_document(read, text):
    assert read(content([(f'"{text}"', "1"), *PAIRS], ",")) == [(text, "1"), *PAIRS]


@pytest.mark.parametrize("labels", [("0", "1"), ("negative", "positive")])
@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_stray_marks_in_neighbouring_rows_are_text(read, caplog, labels, separator, ending):
    texts = ["Quiet room", "Cold tea", '"Deluxe room was tiny', 'A screen of 40"', "Kind", "Late"]
    pairs = [(text, labels[n % 2]) for n, text in enumerate(texts)]
    assert read(content(pairs, separator).replace("\n", ending)) == pairs
    assert caplog.text.count("lines 4 and 5") == 1


@pytest.mark.parametrize("text", ["I give it 4,1\nreally", "Rooms, 1\nand all", "good,cheap\nok"])
def test_two_lines_that_only_resemble_rows_are_one_document(read, text):
    assert read(content([*PAIRS, (f'"{text}"', "1")], ",")) == [*PAIRS, (text, "1")]


@pytest.mark.parametrize("gap", [1, 2, 5])
@pytest.mark.parametrize("row", ["{0},{1}\n", "{1},{0}\n"])
@pytest.mark.parametrize("labels", [("1", "5"), ("negative", "positive"), ("late", "billing")])
def test_stray_marks_never_join_rows_without_a_word(read, caplog, gap, row, labels):
    texts = [f"Room {n} &amp; its bath" for n in "abcdefgh"]
    texts[1], texts[1 + gap] = '"' + texts[1], texts[1 + gap] + '"'
    pairs = [("text", "label"), *((text, labels[n % 2]) for n, text in enumerate(texts))]
    try:
        found = read("".join(row.format(*pair) for pair in pairs))
    except SottovoceError as error:
        assert "line 3: a quotation mark" in str(error)
    else:
        assert found == pairs[1:] or f"lines 3 to {3 + gap} are read as one" in caplog.text


@pytest.mark.parametrize("gap", [1, 2])
def test_stray_marks_are_noticed_where_a_space_follows_each_comma(read, caplog, gap):
    pairs = list(PAIRS)
    pairs[1], pairs[1 + gap] = ('"Best ever', "1"), ('Only 5"', "0")
    read(content(pairs, ", "))
    assert f"lines 3 to {3 + gap} are read as one" in caplog.text


def test_a_recurring_last_line_is_no_row(read):
    texts = [f"Order {n} came\nThanks, Ann" for n in range(5)]
    rows = "".join(f'good,"{text}"\n' for text in texts)
    assert read("label,text\n" + rows) == [(text, "good") for text in texts]


@pytest.mark.parametrize("null", ["NA", "NULL", "\\N"])
@pytest.mark.parametrize(
    ("header", "separator"),
    [('"label","text"', ","), ("label;text", ";"), ('"label"\t"text"', "\t")],
)
def test_a_bare_null_among_quoted_texts_is_missing(read, null, header, separator):
    texts = ["Very good", null, f"a{separator}{null}{separator}b"]
    cells = [null, *(f'"{text}"' for text in texts), null]
    rows = "".join(f"1{separator}{cell}\r\n" for cell in cells)
    assert read(f"{header}\r\n{rows}") == [(text, "1") for text in texts]


def test_where_quoting_is_minimal_na_is_a_text(read, caplog):
    assert len(read("text,label\nNA,0\nNA,1\nGood,1\n")) == 3
    assert '2 documents read "NA"' in caplog.text
    assert read('text,label\nNA,0\n"Good, cheap",1\n') == [("NA", "0"), ("Good, cheap", "1")]
    assert read('text\tlabel\nNA\t0\n"Best"\t1\n')[0] == ("NA", "0")
