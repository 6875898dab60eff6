"""scikit-learn's classifiers, as the study sets them."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.svm import SVC, LinearSVC

from sottovoce.common.protocol.linear import Classes

# These cost far more than one pass over the vectors, so they get a sample of a large corpus.
COSTLY = ("rbf-svm", "forest", "gaussian-bayes", "rbf-svm-auto")
TREES = 40


def fit_and_predict(
    name: str, train: csr_array, classes: Classes, test: csr_array, width: int
) -> Classes:
    """`width` is the vectors' length before the unused positions were dropped."""
    if name == "gaussian-bayes":
        train, test = train.toarray(), test.toarray()
    # A feature that never varies divides by zero in Gaussian Naive Bayes; the first class wins.
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(_estimator(name, train, width).fit(train, classes).predict(test))


def _estimator(name: str, train: csr_array, width: int) -> Any:
    match name:
        case "logistic":
            return LogisticRegression(solver="newton-cg", tol=1e-3)
        case "linear-svm":
            # On raw counts of long documents, the dual solver or a finer tolerance takes minutes.
            return LinearSVC(dual=False, tol=1e-2)
        case "bayes":
            return MultinomialNB()
        case "gaussian-bayes":
            return GaussianNB()
        case "forest":
            return RandomForestClassifier(TREES, random_state=0)
    # One sparse product gives the same kernel as libsvm's own loop, several times sooner.
    gamma = 1 / width if name == "rbf-svm-auto" else _scaled_gamma(train, width)
    return SVC(kernel=partial(rbf_kernel, gamma=gamma))


def _scaled_gamma(train: csr_array, width: int) -> float:
    """scikit-learn's gamma="scale", as if the unused positions were still there."""
    cells = train.shape[0] * width
    variance = float(train.data @ train.data / cells - (train.data.sum() / cells) ** 2)
    return 1 / (width * variance) if variance > 0 else 1.0
