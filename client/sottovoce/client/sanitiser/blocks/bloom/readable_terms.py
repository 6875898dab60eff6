"""The readable terms behind the positions. This stays at the owner."""

import numpy as np
import polars as pl
from scipy import sparse

from sottovoce.client.sanitiser.blocks import Batch, Vocabulary
from sottovoce.client.sanitiser.blocks.bloom.emphasis import GRADE_BITS, GRADE_WEIGHT, grades_for
from sottovoce.client.sanitiser.blocks.bloom.terms import Runs, Terms, dropped
from sottovoce.client.sanitiser.tokens.hashing import positions_of
from sottovoce.client.sanitiser.tokens.ragged import joined


def vocabulary(batch: Batch) -> Vocabulary:
    """The terms in alphabetical order, so that their order does not depend on the key."""
    tokens, key, spec, _ = batch
    terms = Terms(tokens.words, key, spec, dropped(spec))
    symbols = pl.Series(terms.symbols(), dtype=pl.String).str.replace_all("ı", "i", literal=True)
    documents = joined(tokens.map(lambda words: words))
    graded = grades_for(spec.weighting) is not None
    names, digests, counts = [], [], []
    for runs in (runs for group in terms.runs(documents) for runs in group):
        every = terms.digests[runs.stream.values] if runs.digests is None else runs.digests
        starts, matrix = _distinct(runs, every[:, 0], graded)
        words = [symbols.gather(runs.stream.values[starts + n]) for n in range(runs.length)]
        names.append(pl.select(pl.concat_str(words, separator=" ")).to_series())
        digests.append(every[starts])
        counts.append(matrix)
    spelt = pl.concat(names).rename("term")
    order = spelt.arg_sort().to_numpy()
    matrix = sparse.hstack(counts, format="csr")[:, order]
    matrix.sort_indices()
    positions = positions_of(np.concatenate(digests)[order], key, spec)
    return Vocabulary(
        spelt.gather(order), positions.view(np.int32), matrix, np.empty((len(order), 0))
    )


def _distinct(
    runs: Runs, identities: np.ndarray, graded: bool
) -> tuple[np.ndarray, sparse.csr_array]:
    """Where each distinct run starts once, and what each document has of each."""
    starts = runs.grades.nonzero()[0]
    distinct, numbers = np.unique(identities[starts], return_inverse=True)
    examples = np.empty(len(distinct), np.intp)
    examples[numbers] = starts
    cells = runs.stream.rows.take(starts) * len(distinct) + numbers
    cells = np.sort(cells << GRADE_BITS | runs.grades.take(starts))
    lasts = np.diff(cells >> GRADE_BITS, append=-1).nonzero()[0]
    cells, grades = np.divmod(cells.take(lasts), 2**GRADE_BITS)
    values = grades * GRADE_WEIGHT if graded else np.diff(lasts, prepend=-1)
    rows, columns = np.divmod(cells, len(distinct))
    return examples, sparse.csr_array(
        (values.astype(np.float32), (rows.astype(np.int32), columns.astype(np.int32))),
        shape=(len(runs.stream), len(distinct)),
    )
