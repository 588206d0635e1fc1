"""The tables of risks, and the points of their figures."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, RiskAssessment
from reticent.evaluation.report.histograms import risk_bars
from reticent.evaluation.report.rows import Row, estimates
from reticent.evaluation.verdicts.risk_verdict import RiskFindings


def risk_sheets(risks: RiskFindings) -> dict[str, list[Row]]:
    """By the stem of each file's name."""
    assessed = [
        each
        for each in (risks.assessment, *risks.other_horizons.values())
        if isinstance(each, RiskAssessment)
    ]
    return {
        stem: [
            {**row, "horizon": found.horizon} if found.horizon else row
            for found in assessed
            for row in rows_of(found)
        ]
        for stem, rows_of in _SHEETS.items()
    }


def _risks(found: RiskAssessment) -> Iterator[Row]:
    for name, quality in found.models.items():
        row = estimates(
            auc=quality.auc, brier=quality.brier, slope=quality.slope, intercept=quality.intercept
        )
        row["mean_risk"] = float(quality.risks.mean())
        if not found.allows_for_censoring:
            row |= estimates(observed_over_expected=quality.ratio)
        else:
            row["aalen_johansen"] = found.aalen_johansen
            row |= estimates(observed_over_expected=quality.ratio, concordance=quality.concordance)
            row |= {"observed": found.prevalence, "expected": quality.expected}
            row["left_out"] = found.left_out
        yield {"model": name, **row}


def _calibration(found: RiskAssessment) -> Iterator[Row]:
    for name, quality in found.models.items():
        for group, (risk, share) in enumerate(quality.groups, start=1):
            yield {"model": name, "group": group, "risk": risk, **estimates(observed=share)}


def _net_benefit(found: RiskAssessment) -> Iterator[Row]:
    for name, quality in found.models.items():
        columns = np.column_stack([DECISION_THRESHOLDS, quality.net_benefit, found.treat_all])
        for risk, benefit, of_all in columns.tolist():
            yield {"model": name, "risk": risk, "net_benefit": benefit, "act_for_all": of_all}


def _histogram(found: RiskAssessment) -> Iterator[Row]:
    edges, counts = risk_bars(found)
    for (low, high), count in zip(pairwise(edges.tolist()), counts.tolist(), strict=True):
        yield {"model": next(iter(found.models)), "from": low, "to": high, "rows": count}


_SHEETS = {
    "risks": _risks,
    "calibration": _calibration,
    "net-benefit": _net_benefit,
    "risk-histogram": _histogram,
}
STEMS = tuple(_SHEETS)
