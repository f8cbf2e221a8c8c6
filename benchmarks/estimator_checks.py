"""Runs scikit-learn's estimator checks, and prints each one that fails.

They call `fit(X, y)` with classes in `y`, so each class is made a set of its own.
"""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.utils.estimator_checks import check_estimator

from mcmu_tf import MCMUClassifier


class WithClassesAsSets(MCMUClassifier):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        names = np.unique(np.asarray(y)).tolist()
        priors = {name: {other: float(other == name) for other in names} for name in names}
        return super().fit(X, y, priors, sample_weight=sample_weight)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    results = check_estimator(
        WithClassesAsSets(method="counts", model="linear", folds=0), on_fail=None
    )
    for result in results:
        if result["status"] == "failed":
            print(f"{result['check_name']}: {' '.join(str(result['exception']).split())[:200]}")
    print(f"{sum(result['status'] == 'passed' for result in results)} of {len(results)} passed.")
