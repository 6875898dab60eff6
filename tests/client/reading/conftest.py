import pytest

from sottovoce.client.reading import ReadOptions, read_corpus


@pytest.fixture
def save(tmp_path):
    def write(content, name="reviews.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    """The texts and labels of a file with this content."""

    def pairs(content, name="reviews.csv", **options):
        corpus = read_corpus(save(content, name), ReadOptions(**options))
        return list(zip(corpus.texts, corpus.labels, strict=True))

    return pairs
