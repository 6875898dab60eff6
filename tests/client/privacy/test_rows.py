import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize

from sottovoce.client.privacy.rows import rows_of
from sottovoce.client.sanitiser import Vectors
from sottovoce.client.using.scorer import Scorer
from sottovoce.common.features.spec import Spec
from sottovoce.common.protocol.view import View

DOCUMENTS, POSITIONS = 1500, 40  # three batches of wide rows


def case(columns, outputs):
    random = np.random.default_rng(0)

    def numbers(*shape):
        return random.normal(size=shape).astype(np.float32)

    matrix = sparse.csr_array(np.maximum(numbers(DOCUMENTS, POSITIONS) - 1.5, 0))
    vectors = Vectors(matrix, numbers(DOCUMENTS, columns), np.zeros(DOCUMENTS, np.uint64))
    view = View(POSITIONS, numbers(columns + 1), scale=numbers(POSITIONS), offset=numbers(columns))
    return vectors, view, numbers(view.width, outputs).astype(np.float64)


@pytest.mark.parametrize("columns", [0, 5, 389])
def test_rows_are_as_the_view_defines_them(columns):
    vectors, view, weights = case(columns, 3)
    centred = np.c_[vectors.columns.astype(float) - view.offset, np.ones(DOCUMENTS)]
    table = np.c_[
        normalize(vectors.matrix.toarray() * view.scale.astype(float)), centred * view.dense
    ]
    rows, scores = rows_of(vectors, view), table @ weights
    np.testing.assert_allclose(rows.matrix.toarray(), table)
    np.testing.assert_allclose(rows.lengths, np.linalg.norm(table, axis=1))
    np.testing.assert_allclose(rows.scores(weights), scores)
    np.testing.assert_allclose(Scorer(view, weights, POSITIONS).scores(vectors), scores)
    np.testing.assert_allclose(rows.sum(scores), table.T @ scores)


@pytest.mark.parametrize("outputs", [1, 3, 28])
@pytest.mark.parametrize("columns", [5, 389])
def test_a_documents_length_and_scores_ignore_its_neighbours_to_the_bit(columns, outputs):
    vectors, view, weights = case(columns, outputs)

    scorer = Scorer(view, weights, POSITIONS)

    def figures(part):
        rows = rows_of(part, view)
        return np.c_[rows.lengths, rows.scores(weights), scorer.scores(part)]

    together, random = figures(vectors), np.random.default_rng(1)
    for count in (1, 1, 1, 2, 3, 17, 674, DOCUMENTS - 1):
        some = random.permutation(DOCUMENTS)[:count]
        assert figures(vectors.take(some)).tobytes() == together[some].tobytes()


@pytest.mark.parametrize("offset", [[0] * 4, [0] * 6, [0, 0, 0, 0, np.inf], [np.nan] * 5])
def test_a_malformed_offset_is_refused(offset):
    view = View(16, np.ones(6, np.float32), offset=np.array(offset, np.float32))
    with pytest.raises(ValueError, match="wrong size, or not finite"):
        view.check(Spec(positions=16))


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("normalise", [True, False])
def test_the_scorer_agrees_with_the_rows_where_positions_are_dropped(binary, normalise):
    vectors, view, weights = case(5, 3)
    kept = np.arange(1, POSITIONS, 3, dtype=np.int32)
    view = View(len(kept), view.dense, kept, view.scale[kept], normalise, binary, view.offset)
    weights = weights[: view.width]
    expected = rows_of(vectors, view).scores(weights)
    np.testing.assert_allclose(Scorer(view, weights, POSITIONS).scores(vectors), expected)
