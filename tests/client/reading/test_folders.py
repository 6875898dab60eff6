import gzip
import zipfile
from pathlib import Path

import pytest

from sottovoce.client.reading import ReadOptions, read_batches, read_corpus
from sottovoce.common.errors import SottovoceError

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROWS = "text,label\nWorks well,1\nBroke at once,0\n"


def test_shards_are_numbered_through(save, tmp_path):
    save(ROWS, "part-0.csv")
    save(gzip.compress(b"label,text\n,No label\n1,Fine\n"), "part-1.csv.gz")
    for clutter in "_SUCCESS", ".part-0.csv.crc", "README.md":
        save("x", clutter)
    corpus = read_corpus(tmp_path)
    assert corpus.texts.to_list() == ["Works well", "Broke at once", "Fine"]
    assert (corpus.rows.tolist(), corpus.skipped) == ([2, 3, 6], (5,))
    assert sum(len(batch.texts) for batch in read_batches(tmp_path)) == 4


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.csv": ROWS, "test.csv": ROWS}, r"mixes splits \(test, train\)"),
        ({"a.csv": ROWS, "b.csv": "review,stars\nFine,5\n"}, "b.csv has other columns"),
        ({"1.txt": "Works well", "2.txt": "Broke at once"}, "no subfolder for each class"),
        ({"pos_1.txt": "Works", "pos_2.txt": "Fine", "neg_1.txt": "Bad"}, "no subfolder"),
        ({"train/1.txt": "Works well", "test/1.txt": "Broke at once"}, "mixes splits"),
        (
            {
                "a/1.txt": "Zupa była zimna i za słona".encode("cp1250"),
                "b/1.txt": "Суп был холодный".encode("cp1251"),
            },
            "encoding is unclear",
        ),
    ],
)
def test_refusals(save, tmp_path, files, message):
    for name, content in files.items():
        save(content, name)
    with pytest.raises(SottovoceError, match=message):
        read_corpus(tmp_path)


def test_a_file_for_each_class(save, tmp_path):
    save("Works, and well\nFine, really\n", "polarity.pos")
    save("Broke at once\n", "polarity.neg")
    corpus = read_corpus(tmp_path)
    assert corpus.texts.to_list() == ["Broke at once", "Works, and well", "Fine, really"]
    assert corpus.labels.to_list() == ["neg", "pos", "pos"]


@pytest.mark.parametrize("encoding", [None, "cp1256"])
def test_each_file_has_its_own_encoding(encoding):
    corpus = read_corpus(FIXTURES / "exports" / "mixed-encodings", ReadOptions(encoding=encoding))
    assert all("\u0621" <= letter <= "\u064a" for letter in "".join(corpus.texts).replace(" ", ""))


def test_a_zip_of_one_table(tmp_path):
    def zipped(**members):
        with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("__MACOSX/._a.csv", "x")
            archive.mkdir("export")
            for suffix, content in members.items():
                archive.writestr(f"export/a.{suffix}", content)
        return read_corpus(tmp_path / "a.zip")

    assert zipped(csv=ROWS).classes == {"0": 1, "1": 1}
    assert len(zipped(xlsx=(FIXTURES / "inputs" / "offset-table.xlsx").read_bytes())) == 6
    with pytest.raises(SottovoceError, match="other than one table"):
        zipped(csv=ROWS, tsv=ROWS)
    whole = (FIXTURES / "exports" / "one-table.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(whole[:60] + whole[65:])
    with pytest.raises(SottovoceError, match="damaged"):
        read_corpus(tmp_path / "a.zip")
