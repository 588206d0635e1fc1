"""The report's page. The templates lay it out; this gives them what needs computing."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from reticent.arrays import Bools, join, take
from reticent.classifiers.cox import COX
from reticent.evaluation.baseline import Characteristic
from reticent.evaluation.comparators import COMPARATORS, FORCED
from reticent.evaluation.findings import ENOUGH_OF_A_CLASS, Findings, SiteFindings, StudyFindings
from reticent.evaluation.nested import OUTER_FOLDS
from reticent.evaluation.pairs import COMPARED_CLASSIFIERS
from reticent.evaluation.report import figures
from reticent.evaluation.resampling import RESAMPLES
from reticent.evaluation.significance import COMPARED_METHODS
from reticent.evaluation.verdict import LEAST_ANSWERS
from reticent.messages.answers import span_of
from reticent.model.decision import REASONS
from reticent.model.rules import THRESHOLDS, Pair
from reticent.schemas.validation import figures_at
from reticent.uncertainty import Votes

_MOST_FEATURES = 30
_EXAMPLES = 6


def render_page(findings: Findings) -> str:
    environment = Environment(
        loader=PackageLoader("reticent.evaluation.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"f": format, "figures": _three_figures, "p_value": _p_value}
    environment.globals |= _shared(findings)
    if isinstance(findings, StudyFindings):
        return environment.get_template("study.html").render(_of_study(findings))
    assert isinstance(findings, SiteFindings)
    metadata = findings.saved.model.metadata
    at_home = [
        (
            result,
            metadata.headline[-1]
            if result.threshold is None
            else figures_at(metadata.validation, result.threshold),
        )
        for result in findings.results
        if result.threshold is not None or result.levels == metadata.thresholds
    ]
    return environment.get_template("site.html").render(
        facts=metadata, at_home=at_home, enough=ENOUGH_OF_A_CLASS
    )


def _shared(findings: Findings) -> dict[str, Any]:
    cohort, featured = findings.cohort, findings.verdict.featured
    repeated = len(cohort.labels) > cohort.patient_count
    return {
        "findings": findings,
        "study": findings.study,
        "cohort": cohort,
        "verdict": findings.verdict,
        "featured": featured,
        "featured_rule": findings.held_out.rule(featured.rule),
        "featured_level": featured.levels.words(cohort.classes),
        "rows": len(cohort.labels),
        "repeated": repeated,
        "unit": "visits" if repeated else "patients",
        "gaps": np.isnan(cohort.values),
        "shown_features": _shown_features(findings.baseline),
        "examples": _examples(findings),
        "comparators": COMPARATORS,
        "forced": FORCED,
        "resamples": RESAMPLES,
        "trade_off": figures.trade_off(findings.held_out),
        "risk_plots": partial(figures.risk_plots, positive=cohort.classes[1]),
        "span_of": span_of,
        "within": f" within {span_of(years)}" if (years := findings.study.years_ahead) else "",
        "next_table": count(1).__next__,
        "next_figure": count(1).__next__,
        "today": datetime.now(UTC).date().isoformat(),
        "versions": {name: version(name) for name in ("reticent", "scikit-learn")},
    }


def _of_study(findings: StudyFindings) -> dict[str, Any]:
    fold_results = findings.held_out.fold_results

    def votes(rule: str) -> tuple[dict[Pair, Votes], Bools]:
        """Drawn in proportion to any censoring weights."""
        own, (unweighted, rows) = fold_results[rule], findings.cohort.unweighted()
        places = join([t.rows for t in own]).argsort()[rows]
        return take(join([t.raw.votes for t in own]), places), unweighted.labels

    cox_histogram = None
    if COX in fold_results:
        cast, outcomes = votes(COX)
        title = "Risk by Cox regression"
        cox_histogram = figures.estimate_histogram(cast[COMPARATORS[COX]], outcomes, title)
    return {
        "evaluation": findings.evaluation,
        "outer_folds": OUTER_FOLDS,
        "classifiers": COMPARED_CLASSIFIERS,
        "methods": COMPARED_METHODS,
        "thresholds": THRESHOLDS,
        "least_answers": LEAST_ANSWERS,
        "Pair": Pair,
        "r2_choices": Counter(
            pair for fold_result in fold_results["r2"] for pair in fold_result.rule.pairs
        ),
        "estimate_grid": figures.estimate_grid(
            *votes("r1"), COMPARED_CLASSIFIERS, COMPARED_METHODS
        ),
        "cox_histogram": cox_histogram,
    }


def _shown_features(baseline: Sequence[Characteristic]) -> list[tuple[int, Characteristic]]:
    """Those that differ most between the classes, in the cohort's order."""
    ranked = sorted(enumerate(baseline), key=lambda f: 1 if f[1].p_value is None else f[1].p_value)
    return sorted(ranked[:_MOST_FEATURES], key=lambda feature: feature[0])


def _examples(findings: Findings) -> list[dict[str, Any]]:
    """One held-out prediction of each kind: by answer or reason, and by whether it was right."""
    featured, cohort = findings.verdict.featured, findings.cohort
    kinds: dict[tuple[int, bool, bool], dict[str, Any]] = {}
    for fold_result in findings.held_out.fold_results[featured.rule]:
        made = fold_result.decide(featured.threshold)
        for row, label in enumerate(cohort.labels[fold_result.rows].tolist()):
            reason, positive = int(made.reason[row]), bool(made.positive[row])
            kind = (reason, not reason and positive != label, not reason and positive)
            if kind not in kinds and cohort.known[fold_result.rows[row]]:
                kinds[kind] = {
                    "answer": None if reason else cohort.classes[positive],
                    "estimate": made.estimate[row],
                    "source": fold_result.rule.pairs[made.source[row]],
                    "reason": REASONS[reason],
                    "risk": None if np.isnan(made.risk[row, 0]) else made.risk[row, 0],
                    "outcome": cohort.classes[label],
                }
    return [kinds[kind] for kind in sorted(kinds)[:_EXAMPLES]]


def _three_figures(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}".rstrip(".")


def _p_value(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    return "<0.001" if value < 0.001 else f"{value:.3f}"
