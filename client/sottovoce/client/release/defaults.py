"""The specs that `sanitise` starts from."""

from sottovoce.common.features.spec import Spec

# Counts of single words, as in the paper and in BloomVectorizer.
PLAIN_SPEC = Spec(ngrams=(1, 1), weighting="counts", punctuation=False, lexicon=False)
# A few decoys can hide a word among thousands of positions, but not usefully among 2^18.
RANDOMISED_SPEC = Spec(positions=2**13, ngrams=(1, 1), weighting="presence", lexicon=False)


def release_spec(epsilon: float | None) -> Spec:
    return PLAIN_SPEC if epsilon is None else RANDOMISED_SPEC
