import csv
import io
import json
from contextlib import suppress
from unittest.mock import patch

from hypothesis import example, given
from hypothesis import strategies as st

from sottovoce.client.reading import ReadOptions, read_batches, read_corpus
from sottovoce.client.reading.table import write_csv
from sottovoce.common.errors import SottovoceError

PIECES = [*',;\t|"\\\n\r {}[]:01aé😀\0\x1f\x85\ufeff', "\r\n", '""', "text", "label", "positive"]
PIECES += ["text,label\n", "__label__", "sep=;\n", '{"text":', "-0.5", "a few more words"]
cells = st.lists(st.sampled_from([*',;|"\\\n aé😀\x85', "\r\n", "NA"]), max_size=8).map("".join)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["a b", "", "\ud83d"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["text", "label", "", "0", "data", "columns", "\ud83d"]), inner
        )
    ),
    max_leaves=12,
)


@given(
    rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    chunk=st.integers(16, 64),
)
def test_what_the_csv_module_writes_is_read_back(save, rows, separator, quoting, encoding, chunk):
    file = io.StringIO(newline="")
    table = [(str(number), *row) for number, row in enumerate(rows)]
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("id", "text", "x"), *table])
    path = save(file.getvalue().encode(encoding))
    with (
        patch("sottovoce.client.reading.sources.CHUNK_BYTES", 2 * chunk),
    ):
        read = [row for batch in read_batches(path) for row in batch.table.fill_null("").rows()]
    assert read == table


def reads_or_refuses(path, options):
    with suppress(SottovoceError):
        corpus = read_corpus(path, options)
        assert len(corpus.labels) == len(corpus.rows) == len(corpus) > 0
        assert not corpus.labels.has_nulls()
        assert not set(corpus.skipped) & set(corpus.rows.tolist())
    with suppress(SottovoceError):
        for batch in read_batches(path, options):
            assert len(batch.table) == len(batch.texts) - batch.texts.null_count()
            write_csv([batch.table], io.BytesIO())


@given(
    content=st.lists(st.sampled_from(PIECES), max_size=30).map("".join) | st.binary(max_size=40),
    name=st.sampled_from(["a.csv", "a.txt", "a.json"]),
    options=st.sampled_from(
        [{}, {}, {"separator": ","}, {"text_column": "2"}, {"thresholds": [0]}]
    ),
)
def test_any_bytes_are_read_or_refused(save, content, name, options):
    reads_or_refuses(save(content, name), ReadOptions(**options))


@example([{"\ud83d": {}}])
@example([{}, {}])
@example([[], []])
@given(st.lists(values, min_size=1, max_size=3))
def test_any_json_is_read_or_refused(save, lines):
    reads_or_refuses(save("\n".join(map(json.dumps, lines)), "a.json"), ReadOptions())
