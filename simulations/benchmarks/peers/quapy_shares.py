"""QuaPy's PCC, PACC and EMQ on given probabilities: reads an .npz file, and prints JSON."""

import json
import sys

import numpy as np
from quapy.method.aggregative import EMQ, PACC, PCC
from sklearn.base import BaseEstimator, ClassifierMixin

given = np.load(sys.argv[1])


class Scores(ClassifierMixin, BaseEstimator):
    """A fitted classifier whose inputs are already its probabilities."""

    classes_ = np.arange(given["chances"].shape[1])

    def __sklearn_is_fitted__(self):
        return True

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return X


held = given["held_chances"], given["held_classes"]
samples = [given["chances"][given["groups"] == one] for one in np.unique(given["groups"])]
methods = {
    "PCC": PCC(Scores(), fit_classifier=False),
    "PACC": PACC(Scores(), fit_classifier=False, val_split=held),
    "EMQ": EMQ(Scores(), fit_classifier=False),
}
for method in methods.values():
    method.fit(*held)
print(
    json.dumps({name: [m.predict(one).tolist() for one in samples] for name, m in methods.items()})
)
