"""The findings on several classes: in cross-validation, elsewhere, or of one trained model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from reticent.arrays import Bools
from reticent.cohort.cohort import Cohort
from reticent.cohort.encoding import Encoder
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.errors import quoted
from reticent.evaluation.designs import several
from reticent.evaluation.designs.by_site import Sites, predict_sites, require_a_site
from reticent.evaluation.designs.by_time import Periods, predict_later
from reticent.evaluation.findings import ENOUGH_OF_A_CLASS, FEW_OF_A_CLASS, ONE_COHORT, Findings
from reticent.evaluation.measures.baseline import (
    Characteristic,
    Contrast,
    contrast_cohorts,
    contrast_with_model,
    describe_cohort,
)
from reticent.evaluation.measures.classes import ClassResults
from reticent.evaluation.measures.comparators import cross_validated, ridge_risks
from reticent.evaluation.measures.differences import (
    exchanged_classes,
    feature_shifts,
    ranking_of_chances,
)
from reticent.evaluation.measures.performance import HeldOut, predict_fold
from reticent.evaluation.verdicts.classes import TOO_FEW, Judged
from reticent.evaluation.verdicts.groups import Subgroup, subgroups_of
from reticent.evaluation.verdicts.risks import in_words
from reticent.model.trained import TrainedModel
from reticent.schemas.notices import Notice
from reticent.schemas.thresholds import Thresholds
from reticent.study.schema import Study
from reticent.training.group_measures import by_group
from reticent.training.group_verdict import GroupVerdict, Promises
from reticent.training.parallel import Workers
from reticent.wording.group_figures import joined
from reticent.wording.notices import evaluation
from reticent.wording.numbers import span_of

Groups = dict[tuple[str, str], Judged]
"""By a column, and one of its subgroups, sites or years."""


@dataclass(frozen=True)
class Tested:
    """One cohort's results."""

    whole: Judged
    contrast: Contrast | None = None
    """With the training patients, if these are others."""
    remarks: list[str] = field(default_factory=list)
    """How they differ from those, where that may be a fault in the data."""

    @property
    def cohort(self) -> Cohort:
        return self.whole.results.cohort

    def within(self, columns: Mapping[str, Mapping[str, Bools]]) -> Groups:
        held_out = self.whole.results.held_out
        parts = {
            (column, name): ClassResults(held_out.take(rows))
            for column, groups in columns.items()
            for name, rows in groups.items()
            if rows.any()
        }
        return {
            key: Judged(each, self.whole.sensitivity, len(parts)) for key, each in parts.items()
        }

    @cached_property
    def subgroups(self) -> Groups:
        return self.within(self.cohort.subgroups)

    @cached_property
    def group_verdict(self) -> GroupVerdict:
        results, targets = self.whole.results, (self.whole.sensitivity, None)
        promises = Promises(self.cohort.classes, results.answers.levels, targets)
        return GroupVerdict(by_group(self.cohort, results.decisions), promises)

    @property
    def judged_subgroups(self) -> list[Subgroup]:
        return subgroups_of(self.group_verdict)

    @property
    def summary(self) -> str:
        return " ".join([*(promise.headline for promise in self.whole.promises), *self.remarks])


@dataclass(frozen=True)
class AtSites:
    column: str
    pooled: Judged
    sites: Groups

    @property
    def lines(self) -> Iterator[str]:
        skills = [
            (skill.value, quoted(name))
            for (_, name), site in self.sites.items()
            if (skill := site.results.quality.skill)
        ]
        line = f"By site, leaving out each of {len(self.sites)} in turn, the pooled skill is "
        line += f"{in_words(self.pooled.results.quality.skill)}."
        if len(skills) > 1:
            (low, lowest), (high, highest) = min(skills), max(skills)
            line += f" It runs from {low:z.2f} at {lowest} to {high:z.2f} at {highest}."
        yield line
        yield from (f"Over all sites, {fault}." for fault in self.pooled.faults.values())
        for (_, name), site in self.sites.items():
            clauses = list(site.faults.values())
            if site.rare:
                clauses.append(f"there are {TOO_FEW} of {joined(site.rare)}")
            elif not site.discriminates:
                clauses.append("the chances were not shown to tell the classes apart")
            if clauses:
                yield f"At site {quoted(name)}, {'; '.join(clauses)}."


@dataclass(frozen=True)
class InLaterYears:
    periods: Periods
    earlier: Cohort
    later: Tested

    @cached_property
    def years(self) -> Groups:
        return self.later.within({self.periods.column: self.periods.years})


@dataclass(frozen=True)
class ClassFindings:
    """Of a study, or of a ``model`` on other patients."""

    tested: Tested
    study: Study
    notices: tuple[Notice, ...]
    external: Tested | None = None
    by_site: AtSites | None = None
    by_time: InLaterYears | None = None
    model: TrainedModel | None = None
    name: str | None = None
    version: str | None = None

    @property
    def cohort(self) -> Cohort:
        return self.tested.cohort

    @property
    def design(self) -> Study:
        """The study that the model was trained by."""
        return self.model.metadata.study if self.model else self.study

    @property
    def subgroups(self) -> Groups:
        return self.tested.subgroups

    @cached_property
    def baseline(self) -> list[Characteristic]:
        return describe_cohort(self.cohort)

    @property
    def supported(self) -> bool:
        others = [self.external, self.by_time and self.by_time.later]
        sites = [self.by_site.pooled, *self.by_site.sites.values()] if self.by_site else []
        kept = all(each.whole.supported for each in (self.tested, *others) if each)
        return kept and not any(site.faults for site in sites)

    @property
    def elsewhere(self) -> list[str]:
        found = list(self.by_site.lines) if self.by_site else []
        if time := self.by_time:
            design = time.periods.in_words(time.earlier, time.later.cohort)
            found.append(f"{design}: {time.later.summary}")
        if self.external:
            found.append(f"On the other cohort: {self.external.summary}")
        return found

    @property
    def group_lines(self) -> list[str]:
        return self.tested.group_verdict.lines

    @property
    def cautions(self) -> list[str]:
        return [*self.tested.whole.cautions, *self.group_lines]

    @property
    def limits(self) -> list[str]:
        found = list(self.tested.remarks)
        if min(self.cohort.class_patients.values()) < ENOUGH_OF_A_CLASS:
            found.append(FEW_OF_A_CLASS)
        if not (self.model or self.external or self.by_site):
            found.append(ONE_COHORT)
        return found

    @property
    def lines(self) -> list[str]:
        """The whole verdict, as the commands print it."""
        lines = [line for p in self.tested.whole.promises for line in (p.headline, *p.findings)]
        if years := self.study.years_ahead:
            lines.insert(1, f"Horizon: {span_of(years)}.")
        return [*lines, *self.elsewhere, *self.cautions, *self.limits]


AnyFindings = Findings | ClassFindings


def evaluate_classes(
    cohort: Cohort, study: Study, workers: Workers, external: Cohort | None
) -> ClassFindings:
    home, away = several.evaluate(cohort, study, workers, external)
    other = _elsewhere(cohort, away, study) if away else None
    notices = cohort.notices + tuple(
        replace(notice, message=f"On the other cohort: {notice.message}")
        for notice in (external.notices if external else ())
    )
    return ClassFindings(Tested(Judged(home, study.sensitivity)), study, notices, other)


def with_sites(found: ClassFindings, sites: Sites, workers: Workers) -> ClassFindings:
    cohort, study = found.cohort, found.study
    results = dict(zip(sites.rows, predict_sites(cohort, study, sites, workers), strict=True))
    failed = {name: why for name, why in results.items() if isinstance(why, str)}
    folds = [
        replace(result, rows=np.flatnonzero(sites.rows[name]))
        for name, result in results.items()
        if not isinstance(result, str)
    ]
    require_a_site(sites, len(folds), next(iter(failed.values()), ""))
    parts = {name: rows for name, rows in sites.rows.items() if name not in failed}
    everyone = np.asarray(np.any(list(parts.values()), axis=0))
    held_out = HeldOut(cohort, {folds[0].rule.name: folds}, study.seed).take(everyone)
    pooled = Tested(Judged(ClassResults(held_out), study.sensitivity))
    each = pooled.within({sites.column: {name: rows[everyone] for name, rows in parts.items()}})
    notices = [*sites.notices, *(evaluation.site_not_assessed(*why) for why in failed.items())]
    by_site = AtSites(sites.column, pooled.whole, each)
    return replace(found, by_site=by_site, notices=(*found.notices, *notices))


def with_later(found: ClassFindings, periods: Periods, workers: Workers) -> ClassFindings:
    study = found.study
    earlier, later, result = predict_later(study, periods, workers)
    held_out = HeldOut(later, {result.rule.name: [result]}, study.seed)
    results = ClassResults(held_out, ridge_risks(earlier, later.values, study.seed))
    by_time = InLaterYears(periods, earlier, _elsewhere(earlier, results, study))
    return replace(found, by_time=by_time, notices=(*found.notices, *periods.notices))


def validate_classes(
    model: TrainedModel,
    cohort: Cohort,
    study: Study,
    thresholds: Thresholds,
    name: str | None,
    version: str | None,
) -> ClassFindings:
    """Test a model as it is, beside the regression that the site could fit for itself."""
    rule, ridge = model.metadata.rule, None
    result = predict_fold(model.predictor, cohort.values, None, rule, thresholds)
    if min(cohort.class_patients.values()) >= LEAST_PATIENTS_PER_CLASS:
        ridge = cross_validated(partial(ridge_risks, seed=study.seed), cohort, study.seed)
    results = ClassResults(HeldOut(cohort, {rule.name: [result]}, study.seed), ridge)
    whole = Judged(results, model.metadata.study.sensitivity)
    remarks = _remarks(results, model.predictor.encoder)
    tested = Tested(whole, contrast_with_model(model, cohort), remarks)
    return ClassFindings(tested, study, cohort.notices, model=model, name=name, version=version)


def _elsewhere(home: Cohort, results: ClassResults, study: Study) -> Tested:
    remarks = _remarks(results, Encoder.fit(home.values, home.columns))
    return Tested(
        Judged(results, study.sensitivity), contrast_cohorts(home, results.cohort), remarks
    )


def _remarks(results: ClassResults, encoder: Encoder) -> list[str]:
    cohort, given = results.cohort, results.given
    ranking = ranking_of_chances(results.chances[given], cohort.take(given))
    found = [exchanged_classes(ranking)] if ranking and ranking.between else []
    if absent := [quoted(name) for name, rows in cohort.class_rows.items() if not rows]:
        found.append(f"No patient is {joined(absent, 'or')}, so such answers can only be wrong.")
    return found + feature_shifts(encoder, cohort)
