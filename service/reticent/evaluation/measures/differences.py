"""How another site's patients differ from those whom a model learnt from.

Their features may have moved, and their outcomes may be coded backwards.
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np

from reticent.arrays import Floats
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.errors import HorizonError, listed, quoted
from reticent.evaluation.measures.resampling import widening
from reticent.evaluation.measures.risks import LEAST_OF_A_CLASS, RiskAssessment
from reticent.metrics.ranking import auc
from reticent.model.trained import TrainedModel
from reticent.training.custom import class_sizes

_FAR = 1.0  # in the training patients' standard deviations; case mix alone seldom moves a mean so
_MOST_NAMED = 5

_BEYOND_CHANCE, _BELOW_EXPECTED = 2.0, 2.5  # standard errors
_LEAST_GAIN = 0.05  # in AUC, however many patients make less significant
_WITHOUT_RISKS = 0.7  # what is expected of a model that has no risks to go by


def feature_shifts(encoder: Encoder, site: Cohort) -> list[str]:
    """Name the features that are empty there, or whose mean has moved far beyond chance."""
    names = [column.name for column in site.columns]
    empty = np.flatnonzero(np.isnan(site.values).all(axis=0) & encoder.used)
    found = (
        [f"No patient has a value for {listed([names[i] for i in empty])}."] if len(empty) else []
    )
    means = encoder.encode(site.values)[0].mean(axis=0).tolist()
    far = _FAR + 3 / np.sqrt(site.patient_count)
    moved = {
        source: mean
        for source, mean in sorted(
            zip(encoder.sources[encoder.varies].tolist(), means, strict=False),
            key=lambda shift: -abs(shift[1]),
        )
        if abs(mean) > far and site.columns[source].type == "numeric" and source not in empty
    }
    if moved:
        shifts = [
            f"{quoted(names[source])} {abs(mean):,.1f} {'higher' if mean > 0 else 'lower'}"
            for source, mean in moved.items()
        ]
        more = f", and {len(shifts) - _MOST_NAMED} more" if len(shifts) > _MOST_NAMED else ""
        found.append(
            "Means lie far from the training patients', in standard deviations: "
            f"{', '.join(shifts[:_MOST_NAMED])}{more}. Check the units and the codes for missing "
            "values."
        )
    return found


def site_remarks(risks: RiskAssessment | None, encoder: Encoder, site: Cohort) -> list[str]:
    """Say how these patients differ, where that may be a fault in the data."""
    found = []
    if risks and risks.judged.auc and risks.judged.auc.against(0.5) == "refuted":
        found.append(f"The risks rank these patients backwards. {reversed_classes(site)}")
    found += feature_shifts(encoder, site)
    return found + [
        f"No patient is {quoted(name)}, so that answer can only be wrong and the other only right."
        for name, rows in site.class_rows.items()
        if not rows
    ]


def reversed_classes(site: Cohort) -> str:
    if site.outcome.positive_class is None:
        return (
            "Check that the table codes the classes as the training table did, and that its scores "
            "run the same way."
        )
    return (
        f"Check that the table codes {quoted(site.outcome.positive)} as the training table did, "
        "and that its scores run the same way. Another code for that class is named with "
        "--positive."
    )


class Area(NamedTuple):
    """An AUC, with the standard error that it would have by chance."""

    value: float
    error: float


class Ranking(NamedTuple):
    found: Area
    expected: float
    """The AUC that these patients would show if the model's risks were right."""
    swapped: Area | None
    """With the event's code and the other exchanged."""
    between: tuple[str, ...] = ()
    """Two of several classes, if the figures are of their patients alone."""

    @property
    def looks_swapped(self) -> bool:
        """The model ranks worse than it should, and far better with the codes exchanged.

        Where the sickest are lost first, a swapped status still gives an AUC above a half.
        """
        found, swapped = self.found, self.swapped
        if swapped is None or found.value > self.expected - found.error:
            return False
        gain = max(_BEYOND_CHANCE * math.hypot(found.error, swapped.error), _LEAST_GAIN)
        useful = max(0.5 + _BEYOND_CHANCE * swapped.error, self._halfway)
        return swapped.value > max(found.value + gain, useful)

    @property
    def fails(self) -> bool:
        """Few patients show nothing, so it takes evidence against the model, not a lack of any."""
        shown = self.found.value >= 0.5 + max(_BEYOND_CHANCE * self.found.error, _LEAST_GAIN)
        least = min(self.expected - _BELOW_EXPECTED * self.found.error, self._halfway)
        return self.found.value < least and not shown

    @property
    def _halfway(self) -> float:
        return (0.5 + self.expected) / 2


def ranking_of(model: TrainedModel, cohort: Cohort) -> Ranking | None:
    """Of the patients whom no guard declines. None unless they are of two classes at least."""
    raw = model.predict_raw(cohort.values, cohort.histories)
    usual = cohort.take(~(raw.lacks_data | raw.atypical))
    if sum(map(bool, usual.class_rows.values())) < 2:
        return None
    scale, scores = model.predictor.scores(usual.values, usual.histories, quickly=True)
    if scores.ndim > 1:
        return ranking_of_chances(scores, usual)
    return _ranking(scores, usual, are_risks=scale == "risk")


def ranking_of_chances(chances: Floats, cohort: Cohort) -> Ranking | None:
    """Of two classes whose codes look exchanged, or else the mean over every two classes.

    Against all the rest, two neighbouring stages would rank well under each other's codes.
    """
    counts = cohort.class_patients.values()
    present = [label for label, count in enumerate(counts) if count >= LEAST_OF_A_CLASS]
    pairs, rankings = list(combinations(present, 2)), []
    for first, second in pairs:
        rows, names = np.isin(cohort.labels, (first, second)), cohort.classes
        risks = chances[rows, second] / (chances[rows, first] + chances[rows, second])
        found = _ranking(risks, cohort.against_rest(second).take(rows), are_risks=True)
        assert found is not None
        area = Area(found.found.value, found.found.error * widening(len(pairs)))
        swapped = Area(1 - area.value, area.error)
        rankings.append(Ranking(area, found.expected, swapped, (names[first], names[second])))
    if exchanged := [each for each in rankings if each.looks_swapped]:
        return min(exchanged, key=lambda each: each.found.value)
    if not rankings:
        return None
    value, error, expected = np.mean([(*r.found, r.expected) for r in rankings], axis=0).tolist()
    error /= widening(len(pairs)) * math.sqrt(len(present) - 1)
    return Ranking(Area(value, error), expected, None)


def exchanged_classes(ranking: Ranking) -> str:
    first, second = map(quoted, ranking.between)
    return (
        f"It takes {first} for {second} and the reverse, so the table probably codes the classes "
        "differently. If so, give them the training table's names."
    )


def _ranking(scores: Floats, usual: Cohort, *, are_risks: bool) -> Ranking | None:
    if (found := _area(scores, usual)) is None:
        return None
    expected = None
    if are_risks:  # each patient as an event by their risk, and as none by the rest
        weights = usual.row_weights
        shares = np.concatenate([weights * scores, weights * (1 - scores)])
        expected = auc(np.tile(scores, 2), np.repeat([True, False], len(scores)), shares)
    return Ranking(found, expected or _WITHOUT_RISKS, _area(scores, usual.swapped()))


def _area(scores: Floats, cohort: Cohort) -> Area | None:
    try:
        weights = cohort.row_weights
    except HorizonError:
        return None
    if (value := auc(scores, cohort.labels, weights)) is None:
        return None
    return Area(value, math.sqrt(sum(1 / (12 * size) for size in class_sizes(cohort))))
