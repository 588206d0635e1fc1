"""The report and its appendix. The templates lay them out; this gives them what needs computing."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from reticent.classifiers.cox import COX
from reticent.evaluation.class_findings import AnyFindings, ClassFindings
from reticent.evaluation.designs.by_site import LEAST_AT_A_SITE
from reticent.evaluation.designs.nested import OUTER_FOLDS
from reticent.evaluation.findings import ENOUGH_OF_A_CLASS, Findings, ModelFindings
from reticent.evaluation.measures.baseline import (
    Characteristic,
    describe_attendance,
    describe_follow_up,
    standardised_difference,
)
from reticent.evaluation.measures.calibration_curve import LEAST_FOR_A_CURVE, class_curves
from reticent.evaluation.measures.comparators import COMPARATORS, FORCED
from reticent.evaluation.measures.incidence import incidence_curves, states_of
from reticent.evaluation.measures.pairs import COMPARED_CLASSIFIERS, COMPARED_METHODS
from reticent.evaluation.measures.people import people_of, unit_of
from reticent.evaluation.measures.performance import HeldOut, Performance
from reticent.evaluation.measures.resampling import RESAMPLES, TAIL
from reticent.evaluation.measures.risks import LEAST_OF_A_CLASS
from reticent.evaluation.report import figures, words
from reticent.evaluation.report.checklist import appendix_sections, checklist, sections_of
from reticent.evaluation.report.compiled import CompiledTemplates
from reticent.evaluation.report.histograms import estimate_bars
from reticent.evaluation.study_findings import StudyFindings
from reticent.evaluation.verdicts.answers import LEAST_ANSWERS
from reticent.evaluation.verdicts.classes import LEAST_TO_TELL
from reticent.evaluation.verdicts.risks import weighted_for
from reticent.evaluation.verdicts.visits import visit_faults
from reticent.model.decision import REASONS
from reticent.model.predictor import Pair
from reticent.model.rules import THRESHOLDS, parse_rule
from reticent.schemas.notices import Notice
from reticent.schemas.validation import figures_at
from reticent.wording.numbers import percent_between, rounded_down, span_of, within

_MOST_FEATURES = 30
_EXAMPLES = 6
_COMPILED = CompiledTemplates()
_CLASSES_IN_A_TABLE = 5


class _Captions:
    """Numbers a page's tables or figures, and gives each explanation once."""

    def __init__(self, kind: str) -> None:
        self._kind, self._count = kind, 0
        self._explained: dict[str, int] = {}

    def __call__(self, detail: str) -> tuple[str, str]:
        """Return the next name, and what to say after its title."""
        self._count += 1
        first = self._explained.setdefault(detail, self._count)
        if detail and first < self._count:
            detail = f"Read it as {self._kind} {first}."
        return f"{self._kind} {self._count}", detail


def render_report(findings: AnyFindings, appendix: str) -> str:
    """``appendix`` is the address of that page, if these findings have one."""
    if isinstance(findings, ClassFindings):
        results = findings.tested.whole.results
        shared = _shared(findings, results.held_out, results.answers)
        return _render("classes.html", shared | _of_several(findings))
    featured = findings.verdict.featured
    values = _shared(findings, findings.held_out, featured) | _of_two(findings, featured)
    if isinstance(findings, StudyFindings):
        return _render("study.html", values | _of_study(findings) | {"appendix": appendix})
    assert isinstance(findings, ModelFindings)
    return _render("model.html", values | _of_model(findings))


def render_appendix(findings: StudyFindings, report: str) -> str:
    """``report`` is the address of the main page."""
    best = findings.best.featured
    values = _shared(findings, findings.held_out, best) | _of_two(findings, best)
    return _render("appendix.html", values | _of_comparison(findings) | {"report": report})


def _render(template: str, values: dict[str, Any]) -> str:
    environment = Environment(
        loader=PackageLoader("reticent.evaluation.report"),
        bytecode_cache=_COMPILED,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "f": format,
        "figures": _three_figures,
        "p_value": _p_value,
        "words": words.spelt_out,
    }
    environment.globals |= values  # which imported macros see too
    return environment.get_template(template).render()


def _shared(findings: AnyFindings, held_out: HeldOut, featured: Performance) -> dict[str, Any]:
    cohort, rule = findings.cohort, held_out.rule(featured.rule)
    names, people = cohort.outcome.names, people_of(cohort)
    tables = math.ceil(len(names) / _CLASSES_IN_A_TABLE)
    return {
        "findings": findings,
        "study": findings.study,
        "design": findings.design,
        "cohort": cohort,
        "names": names,
        "outcome": words.outcome_words(findings),
        "class_columns": [part.tolist() for part in np.array_split(range(len(names)), tables)],
        "mechanism": words.rule_words(rule),
        "criteria": [words.criterion_words(*each) for each in findings.study.include.items()],
        "sections": sections_of(findings),
        "checklist": checklist(findings),
        "featured": featured,
        "featured_rule": rule,
        "featured_level": featured.levels.words(names),
        "by_cutoffs": featured.threshold is None and len(names) == 2 and rule.policy.cutoffs,
        "rows": len(cohort.labels),
        "people": people,
        "repeated": people is not cohort,
        "weighted": cohort.weights is not None,
        "censored": not cohort.known.all(),
        "weighted_for": weighted_for,
        "sampling": words.sampling_words(cohort, findings.study),
        "states_of": states_of,
        "state_words": words.state_words,
        "incidence_curves": incidence_curves,
        "incidence_plot": figures.incidence_plot,
        "notes": [notice for notice in findings.notices if not _said_elsewhere(notice, findings)],
        "least_for_a_curve": LEAST_FOR_A_CURVE,
        "appendix": None,
        "unit": unit_of(cohort),
        "gaps": np.isnan(cohort.values),
        "follow_up": describe_follow_up(people),
        "attendance": describe_attendance(cohort),
        "shown_features": _shown_features(findings.baseline),
        "difference": standardised_difference,
        "resamples": RESAMPLES,
        "confidence": f"{1 - 2 * TAIL:.0%}",
        "least_of_a_class": LEAST_OF_A_CLASS,
        "span_of": span_of,
        "within": within(findings.study.years_ahead),
        "next_table": _Captions("Table"),
        "next_figure": _Captions("Figure"),
        "today": datetime.now(UTC).date().isoformat(),
        "versions": {name: version(name) for name in ("reticent", "scikit-learn")},
    }


def _said_elsewhere(notice: Notice, findings: AnyFindings) -> bool:
    """In the verdict, the flow chart and the words on it, or the prevalence that is assumed."""
    if notice.code == "equal_classes":
        return isinstance(findings, StudyFindings) and notice in findings.cohort.notices
    return notice.code in ("trained_on", "censored", "late_visits")


def _of_several(findings: ClassFindings) -> dict[str, Any]:
    judged = findings.tested.whole
    return {
        **({"facts": findings.model.metadata} if findings.model else {}),
        "judged": judged,
        "assumes": words.shares_assumed(findings),
        "contrast": findings.tested.contrast,
        "by_visit": None,
        "other_horizons": {},
        "class_curves": class_curves,
        "class_plots": figures.class_plots,
        "outer_folds": OUTER_FOLDS,
        "least_to_tell": LEAST_TO_TELL,
        "enough": ENOUGH_OF_A_CLASS,
    }


def _of_two(findings: Findings, featured: Performance) -> dict[str, Any]:
    return {
        "meanings": words.class_meanings(findings),
        "verdict": findings.verdict,
        "assumes": findings.assumes,
        "own_rules": [featured.rule],
        "contrast": findings.contrast if isinstance(findings, ModelFindings) else None,
        "by_visit": findings.by_visit,
        "other_horizons": findings.risks.other_horizons,
        "visit_faults": visit_faults,
        "examples": _examples(findings, featured),
        "comparators": COMPARATORS,
        "forced": FORCED,
        "trade_off": figures.trade_off,
        "risk_plots": figures.risk_plots,
    }


def _of_model(findings: ModelFindings) -> dict[str, Any]:
    metadata, at_home = findings.model.metadata, []
    for result in findings.results:
        if result.threshold is not None:
            at_home.append((result, figures_at(metadata.validation, result.threshold)))
        elif result.levels == metadata.thresholds:
            at_home.append((result, metadata.headline[-1]))
    return {"facts": metadata, "at_home": at_home, "enough": ENOUGH_OF_A_CLASS}


def _of_study(findings: StudyFindings) -> dict[str, Any]:
    # The two differ only if the study's rule could not be judged.
    rules = {parse_rule(findings.study.rule).name, findings.verdict.featured.rule}
    return {
        "own_rules": [rule for rule in findings.held_out.fold_results if rule in rules],
        "evaluation": findings.evaluation,
        "outer_folds": OUTER_FOLDS,
        "least_answers": LEAST_ANSWERS,
        "least_at_a_site": LEAST_AT_A_SITE,
        "forest_plots": figures.forest_plots(findings.by_site) if findings.by_site else [],
    }


def _of_comparison(findings: StudyFindings) -> dict[str, Any]:
    bars, cox_histogram = estimate_bars(findings.held_out), None
    if COMPARATORS[COX] in bars:
        cox_histogram = figures.estimate_histogram(bars[COMPARATORS[COX]], "Risk by Cox regression")
    return {
        "evaluation": findings.evaluation,
        "outer_folds": OUTER_FOLDS,
        "classifiers": COMPARED_CLASSIFIERS,
        "methods": COMPARED_METHODS,
        "thresholds": THRESHOLDS,
        "sections": appendix_sections(findings),
        "Pair": Pair,
        "r2_choices": Counter(
            pair for fold in findings.held_out.fold_results["r2"] for pair in fold.rule.pairs
        ),
        "estimate_grid": figures.estimate_grid(bars, COMPARED_CLASSIFIERS, COMPARED_METHODS),
        "cox_histogram": cox_histogram,
    }


def _shown_features(baseline: Sequence[Characteristic]) -> list[tuple[int, Characteristic]]:
    """Those that differ most between the classes, in the cohort's order."""
    ranked = sorted(enumerate(baseline), key=lambda f: 1 if f[1].p_value is None else f[1].p_value)
    return sorted(ranked[:_MOST_FEATURES], key=lambda feature: feature[0])


def _examples(findings: Findings, featured: Performance) -> list[dict[str, Any]]:
    """One held-out prediction of each kind: by answer or reason, and by whether it was right."""
    cohort, names = findings.cohort, findings.cohort.outcome.names
    kinds: dict[tuple[int, bool, bool], dict[str, Any]] = {}
    for fold_result in findings.held_out.fold_results[featured.rule]:
        made = fold_result.decide(featured.threshold)
        cutoffs = featured.levels.cutoffs if fold_result.rule.policy.cutoffs else None
        for row, label in enumerate(cohort.labels[fold_result.rows].tolist()):
            reason, positive = int(made.reason[row]), bool(made.positive[row])
            kind = (reason, not reason and positive != label, not reason and positive)
            if kind not in kinds and cohort.known[fold_result.rows[row]]:
                risk = made.risk[row, 0]
                kinds[kind] = {
                    "answer": None if reason else names[positive],
                    "estimate": rounded_down(made.estimate[row]),
                    "source": fold_result.rule.pairs[made.source[row]],
                    "reason": REASONS[reason],
                    "risk": None if np.isnan(risk) else percent_between(risk, cutoffs),
                    "outcome": names[label],
                }
    return [kinds[kind] for kind in sorted(kinds)[:_EXAMPLES]]


def _three_figures(value: float) -> str:
    if 100 <= abs(value) < 1e9 or value == 0:
        return f"{value:z,.0f}"
    return f"{value:#.3g}".rstrip(".")


def _p_value(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    return "<0.001" if value < 0.001 else f"{value:.3f}"
