import numpy as np
import pytest
from sklearn.utils import get_tags

from reticent import ReticentClassifier
from tests.simulations.diagnoses import World
from tests.support import QUICK_FITS

X, _, POSITIONS = World().draw(200)


def test_chances_are_in_the_order_of_classes_and_labels_keep_their_type():
    labels = np.array([10, 2, -1])
    fitted = ReticentClassifier(order=[10, -1, 2], **QUICK_FITS).fit(X, labels[POSITIONS])
    new, truth, _ = World().draw(300, seed=1)
    assert fitted.classes_.tolist() == [-1, 2, 10]
    chances, decided = fitted.predict_proba(new), fitted.decide(new, threshold={10: 0.6})
    assert np.abs(chances - truth[:, ::-1]).mean() < 0.1
    assert (fitted.predict(new) == labels[truth.argmax(axis=1)]).mean() > 0.85
    given = decided["possible_classes"].notna().to_numpy()
    assert (decided["probability_10"][given] == chances[given, 2]).all()
    assert set(decided["predicted_class"]) == {10, 2, -1, "unpredictable"}


@pytest.mark.parametrize("settings", [{"rule": "r4"}, {"rule": "certified"}, {"positive": 1}])
def test_what_is_for_two_classes_says_so(settings):
    classifier = ReticentClassifier(**settings)
    assert get_tags(ReticentClassifier()).classifier_tags.multi_class
    assert not get_tags(classifier).classifier_tags.multi_class
    with pytest.raises(ValueError, match=r"Only binary classification is supported\. y has 3"):
        classifier.fit(X, POSITIONS)
