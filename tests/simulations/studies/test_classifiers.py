import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from sottovoce.client.release.matrices import compact
from sottovoce.simulations.studies.sweep import fit_and_predict


@pytest.mark.parametrize(
    ("name", "stock"),
    [("rbf-svm", SVC()), ("rbf-svm-auto", SVC(gamma="auto")), ("gaussian-bayes", GaussianNB())],
)
def test_the_short_cuts_leave_predictions_as_they_were(name, stock):
    random = np.random.default_rng(0)
    classes = np.arange(240) % 2
    dense = random.poisson(0.6 + 0.3 * np.outer(classes, np.arange(60) < 20)) * (np.arange(60) % 3)
    narrow = compact(csr_array(dense.astype(float)))
    assert narrow.shape[1] == 40
    predicted = fit_and_predict(name, narrow[:120], classes[:120], narrow[120:], 60)
    assert (predicted == stock.fit(dense[:120], classes[:120]).predict(dense[120:])).all()
    assert 0 < predicted.mean() < 1
