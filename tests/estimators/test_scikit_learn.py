import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from ecb_dask import ECBClassifier


@pytest.mark.slow
@parametrize_with_checks(
    [ECBClassifier(n_estimators=2, random_state=0)],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 marks a row that has no label"},
    xfail_strict=True,
)
def test_conventions(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the check of array namespaces is skipped
    check(estimator)
