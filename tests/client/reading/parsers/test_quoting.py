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
