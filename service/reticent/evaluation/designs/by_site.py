"""Leave one site out: each site is predicted by a model of the others (Steyerberg 2016)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from statistics import NormalDist

import numpy as np

from reticent.arrays import Bools, Floats, join, logit, sigmoid, take
from reticent.cohort.cohort import Cohort
from reticent.cohort.columns.cells import ParsedColumn
from reticent.cohort.columns.spellings import usual_spellings
from reticent.cohort.labelling.labelling import Labelled
from reticent.errors import DataError, HorizonError, listed, quoted
from reticent.evaluation.designs.holdout import fit_and_predict, shared_prevalence
from reticent.evaluation.measures.performance import HeldOut
from reticent.evaluation.measures.resampling import TAIL, Estimate
from reticent.evaluation.verdicts.groups import Group, measure_group
from reticent.evaluation.verdicts.risks import in_words
from reticent.metrics.pooling import pool
from reticent.schemas.notices import Notice
from reticent.study.schema import Study
from reticent.text import fold_value
from reticent.training.parallel import Workers
from reticent.training.results import FoldResult
from reticent.wording.notices import evaluation

LEAST_AT_A_SITE = 20
SMALL_SITES = "(small sites)"

_Scale = Callable[[Floats], Floats]
_SCALES: dict[str, tuple[_Scale, _Scale]] = {
    "auc": (partial(logit, surest=0.005), sigmoid),
    "slope": (np.positive, np.positive),
    "ratio": (lambda ratios: np.log(np.maximum(ratios, 0.01)), np.exp),
}
"""To and from the scale on which sites' values are nearest to normal (Snell 2018)."""
_NAMES = {"auc": "AUC", "slope": "calibration slope", "ratio": "observed over expected"}


@dataclass(frozen=True)
class Sites:
    column: str
    rows: dict[str, Bools]
    notices: list[Notice]


@dataclass(frozen=True)
class Average:
    """Of one measure over the sites, by random effects."""

    estimate: Estimate
    new_site: tuple[float, float] | None
    sites: int


@dataclass(frozen=True)
class BySite:
    column: str
    rule: str
    threshold: float | None
    """The accuracy that every answer promises, if there is one."""
    sites: list[Group]
    pooled: Group
    """All the tested patients together."""
    averages: dict[str, Average]
    """By the name of a field of ``Group``."""
    notices: list[Notice]
    assumptions: Sequence[str] = ()

    @property
    def summary(self) -> list[str]:
        """Sites' errors cancel when their patients are pooled, so the average site comes first."""
        level = f"{self.threshold:g}" if self.threshold else "the study's thresholds"
        found = [f"By site, leaving out each of {len(self.sites)} in turn."]
        if self.averages:
            figures = (
                f"{_NAMES[n]} {in_words(mean.estimate)}" for n, mean in self.averages.items()
            )
            found.append(f"The average site has {', '.join(figures)}.")
        for measure in ("auc", "ratio"):
            values = [(e.value, site.name) for site in self.sites if (e := getattr(site, measure))]
            if len(values) > 1:
                (low, lowest), (high, highest) = min(values), max(values)
                found.append(
                    f"The {_NAMES[measure]} runs from {low:.2f} at {quoted(lowest)} to {high:.2f} "
                    f"at {quoted(highest)}."
                )
        found.append(
            f"Over all sites, the accuracy at {level} is {in_words(self.pooled.accuracy)}."
        )
        return [" ".join([*found, *self.assumptions])]

    @property
    def cautions(self) -> list[str]:
        faults: dict[str, list[str]] = {}
        for site in self.sites:
            found = [f"the risks were {fault}" for fault in site.faults]
            if site.auc and site.auc.low <= 0.5:
                found.append("the risks were not shown to rank patients better than chance")
            level, accuracy = self.threshold, site.accuracy
            if level and accuracy and accuracy.against(level) == "refuted":
                found.append("the threshold was refuted")
            for fault in found:
                faults.setdefault(fault, []).append(site.name)
        return [
            f"At {'sites' if len(names) > 1 else 'site'} {listed(names)}, {fault}."
            for fault, names in faults.items()
        ]


def read_sites(rows: Labelled, study: Study, column: str) -> Sites:
    """Spellings that differ by case or spacing are one site. Small sites are tested together."""
    sites = ParsedColumn(rows.table, column, study.missing_in(column))
    texts, patients = list(compress(sites.texts, rows.known)), rows.patients[rows.known]
    spellings = usual_spellings(text for text in texts if text in sites.counts)
    keys = sites.map(fold_value, gap="")[rows.known]
    ordered = sorted(spellings, key=lambda key: (key.zfill(20) if key.isdigit() else key, key))
    found = {spellings[key]: keys == key for key in ordered}
    sizes = {name: len(np.unique(patients[members])) for name, members in found.items()}
    small = [name for name, size in sizes.items() if size < LEAST_AT_A_SITE]
    named, notices = np.isin(keys, ordered), []
    if len(small) > 1:
        found[SMALL_SITES] = np.any([found.pop(name) for name in small], axis=0)
        notices.append(evaluation.small_sites(small, LEAST_AT_A_SITE))
    if len(found) < 2:
        raise DataError(
            f"Validation by site takes two sites or more, and one of at least {LEAST_AT_A_SITE} "
            f"patients. Column {quoted(column)} has {len(sizes):,}, and the largest has "
            f"{max(sizes.values(), default=0):,} patients."
        )
    if not named.all():
        notices.append(evaluation.no_site(column, int((~named).sum())))
    seen = np.concatenate([np.unique(patients[members]) for members in found.values()])
    if several := int((np.bincount(seen) > 1).sum()):
        notices.append(evaluation.several_sites(several))
    return Sites(column, found, notices)


def training_rows(cohort: Cohort, sites: Sites, name: str) -> Bools:
    """A row of no known site may be this one's, so it does not train either."""
    named = np.any(list(sites.rows.values()), axis=0)
    return np.asarray(named & ~np.isin(cohort.patients, cohort.patients[sites.rows[name]]))


def predict_sites(
    cohort: Cohort, study: Study, sites: Sites, workers: Workers
) -> list[FoldResult | str]:
    """Return each site's results, or why the other sites give no model."""
    return workers.run(
        [
            partial(
                fit_and_predict,
                cohort.take(training_rows(cohort, sites, name)),
                study,
                cohort.values[rows],
                take(cohort.histories, rows),
            )
            for name, rows in sites.rows.items()
        ]
    )


def require_a_site(sites: Sites, assessed: int, why_not: str) -> None:
    if not assessed:
        why = " ".join([why_not, *(notice.message for notice in sites.notices)])
        raise DataError(f"No site of {quoted(sites.column)} can be assessed. {why}")


def validate_by_site(cohort: Cohort, study: Study, sites: Sites, workers: Workers) -> BySite:
    results = predict_sites(cohort, study, sites, workers)
    groups, tested = [], []
    for (name, rows), result in zip(sites.rows.items(), results, strict=True):
        places = np.flatnonzero(rows)
        try:
            if isinstance(result, str):
                raise DataError(result)
            groups.append(_measure(sites.column, name, cohort.take(places), [result], study.seed))
            tested.append((places, result))
        except (DataError, HorizonError) as error:
            groups.append(Group(sites.column, name, len(places), note=str(error)))
    require_a_site(sites, len(tested), str(groups[0].note))
    everyone = np.sort(join([places for places, _ in tested]))
    folds = [replace(result, rows=everyone.searchsorted(places)) for places, result in tested]
    rule, levels = (
        folds[0].rule,
        {fold.thresholds.common if fold.thresholds else None for fold in folds},
    )
    promised = len(levels) == 1 and not rule.measures_margins and not any(study.targets)
    return BySite(
        sites.column,
        rule.name,
        levels.pop() if promised else None,
        groups,
        _measure(sites.column, "Pooled", cohort.take(everyone), folds, study.seed),
        {name: found for name in _SCALES if (found := average(groups, name))},
        [*sites.notices, *(evaluation.site_not_assessed(g.name, g.note) for g in groups if g.note)],
        shared_prevalence(study, "site"),
    )


def _measure(column: str, name: str, cohort: Cohort, folds: list[FoldResult], seed: int) -> Group:
    """A site's censoring weights are its own, since sites differ in how long they follow."""
    cohort.require_follow_up()
    held_out = HeldOut(cohort, {name: folds}, seed)
    decisions, everyone = held_out.decide(name, None), np.ones(len(cohort.labels), dtype=bool)
    found = measure_group(column, name, held_out, decisions, decisions.risk[:, 0], everyone)
    if folds[0].rule.risk_pairs and not found.with_risk:
        return replace(found, note="Guards turned every patient away.")
    return found


def average(sites: Sequence[Group], measure: str) -> Average | None:
    """Of the sites that have an AUC. A site's standard error is read from its interval."""
    forth, back = _SCALES[measure]
    found = [each for site in sites if site.auc and (each := getattr(site, measure))]
    if len(found) < 2:
        return None
    values, lows, highs = forth(np.array([[each.value, each.low, each.high] for each in found])).T
    errors = (highs - lows) / (2 * NormalDist().inv_cdf(1 - TAIL))
    if not errors.any():
        return None
    errors[errors == 0] = errors.max()  # perfect ranking resamples to no interval at all
    pooled = pool(values, np.square(errors), TAIL)
    estimate = Estimate(*back(np.array([pooled.mean, *pooled.interval])).tolist())
    new_site = pooled.prediction and tuple(back(np.array(pooled.prediction)).tolist())
    return Average(estimate, new_site, len(found))
