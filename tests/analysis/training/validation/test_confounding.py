import numpy as np
import pytest
from scipy.stats import chi2_contingency

from kayser.analysis.training.validation.confounding import confounding


def checked(slides, classes, cores=1):
    """One letter and one digit for each patient."""
    patient = np.repeat(np.arange(len(slides)), cores)
    return confounding(
        [slides[at] for at in patient], patient, np.array(list(classes), int)[patient]
    )


@pytest.mark.parametrize(
    ("slides", "classes", "verdict"),
    [
        ("aaabbb", "000111", "full"),
        ("aabbccdd", "00110011", "full"),
        ("aaaaaa", "000111", "none"),
        ("aaabbb", "000000", "none"),
        ("ababab", "000111", "none"),
        ("abcdef", "000111", "own"),
        ("aabcdefghi", "0001010111", "none"),
    ],
)
def test_verdicts(slides, classes, verdict):
    assert checked(slides, classes)["verdict"] == verdict


def test_a_partial_confounding_has_its_degree():
    found = checked("a" * 20 + "b" * 20, "0" * 17 + "1" * 3 + "0" * 3 + "1" * 17)
    assert found["verdict"] == "partial"
    assert found["balanced_accuracy"] == pytest.approx(0.85)
    assert found["p"] == pytest.approx(chi2_contingency([[17, 3], [3, 17]], False).pvalue)


def test_more_cores_of_the_same_patients_are_no_more_evidence():
    assert checked("aaabbb", "001011", cores=50) == checked("aaabbb", "001011")


def test_unnamed_slides_are_left_out():
    assert checked([""] * 4, "0011") is None
    assert checked(["a", "a", "", "", "b", "b"], "000111")["verdict"] == "full"


@pytest.mark.parametrize("slides", [2, 10])
def test_patients_placed_at_random_seldom_raise_an_alarm(slides):
    random = np.random.default_rng(0)
    verdicts = [
        checked(random.integers(slides, size=30).astype(str), "012" * 10)["verdict"]
        for _ in range(200)
    ]
    assert verdicts.count("none") >= 188
