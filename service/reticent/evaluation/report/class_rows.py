"""The rows of the tables on several classes. A row without a class is of all together."""

from collections.abc import Iterable, Iterator

from reticent.evaluation.class_findings import Tested
from reticent.evaluation.measures.calibration_curve import class_curves
from reticent.evaluation.measures.classes import ClassQuality, ClassResults
from reticent.evaluation.measures.comparators import RIDGE
from reticent.evaluation.report.rows import Cell, Row, estimates, smooth_curves
from reticent.evaluation.verdicts.classes import Judged

STEMS = ("classes", "confusion", "sets", "set-sizes")
"""Of the files that two classes do not have."""


def of_cohort(tested: Tested) -> dict[str, Iterable[Row]]:
    results = tested.whole.results
    return {
        "classes": _classes(results),
        "calibration": _calibration(results),
        "calibration-curve": _smooth(results),
        "rules": _answers(tested.whole),
        "confusion": _confusion(results),
        "sets": _sets(tested.whole),
        "set-sizes": _set_sizes(results),
    }


def with_all(results: ClassResults) -> list[tuple[str | None, int]]:
    """All together and then each class, with the patients whom no guard turned away."""
    return [
        (None, sum(results.patients)),
        *zip(results.cohort.classes, results.patients, strict=True),
    ]


def class_measures(own: ClassQuality) -> dict[str, Cell]:
    return estimates(
        skill=own.skill, auc=own.auc, slope=own.slope, observed_over_expected=own.ratio
    )


def _classes(results: ClassResults) -> Iterator[Row]:
    for model, quality in ((results.rule, results.quality), (RIDGE, results.ridge_quality)):
        if quality is None:
            continue
        figures = [ClassQuality(quality.skill, None, None, None), *quality.classes]
        for (name, count), own, gain in zip(with_all(results), figures, results.gains, strict=True):
            ahead = estimates(skill_over_ridge=None if model == RIDGE else gain)
            yield {"model": model, "class": name, "patients": count, **class_measures(own), **ahead}


def _calibration(results: ClassResults) -> Iterator[Row]:
    for model, classes in results.calibration.items():
        for name, bands in zip(results.cohort.classes, classes, strict=True):
            for chance, share in bands:
                yield {"model": model, "class": name, "chance": chance, **estimates(observed=share)}


def _smooth(results: ClassResults) -> Iterator[Row]:
    for name, curves in zip(results.cohort.classes, class_curves(results), strict=True):
        yield from ({"class": name, **row} for row in smooth_curves(curves, "chance"))


def _answers(judged: Judged) -> Iterator[Row]:
    for result, _ in judged.results.by_threshold:
        each = [(result.overall, result.threshold), *result.by_class]
        for (name, _), (own, level) in zip(with_all(judged.results), each, strict=True):
            yield {
                "rule": result.rule,
                "threshold": result.threshold,
                "class": name,
                "class_threshold": level,
                "answered": own.count,
                "correct": own.correct,
                **estimates(share=own.share, accuracy=own.accuracy),
                "standing": None
                if level is None
                else judged.standing(own.accuracy, level, own.count),
                **(result.unanswered if name is None else {}),
            }


def _confusion(results: ClassResults) -> Iterator[Row]:
    classes = results.cohort.classes
    for name, counts in zip(classes, results.confusion.tolist(), strict=True):
        for answer, count in zip((*classes, "unpredictable"), counts, strict=True):
            yield {"class": name, "answer": answer, "rows": count}


def _sets(judged: Judged) -> Iterator[Row]:
    for result, sets in judged.results.by_threshold:
        shares = [sets.coverage, *sets.classes]
        for (name, count), share in zip(with_all(judged.results), shares, strict=True):
            promised = sets.promised if name is None else judged.sensitivity
            yield {
                "threshold": result.threshold,
                "class": name,
                "patients": count,
                **estimates(coverage=share, size=sets.size if name is None else None),
                "promised": promised,
                "standing": judged.standing(share, promised, count) if promised else None,
            }


def _set_sizes(results: ClassResults) -> Iterator[Row]:
    for result, sets in results.by_threshold:
        found = zip(sets.sizes.tolist(), sets.shares.tolist(), strict=True)
        for size, (rows, share) in enumerate(found, start=1):
            yield {"threshold": result.threshold, "size": size, "rows": rows, "share": share}
