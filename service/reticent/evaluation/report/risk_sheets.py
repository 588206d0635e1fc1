"""The tables of risks, and the points of their figures."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from reticent.evaluation.measures.horizons import Further
from reticent.evaluation.measures.risks import DECISION_THRESHOLDS, RiskAssessment
from reticent.evaluation.report.histograms import risk_bars
from reticent.evaluation.report.rows import Row, estimates


def risk_sheets(risks: RiskAssessment | None, further: Further) -> dict[str, list[Row]]:
    """By the stem of each file's name."""
    assessed = [own for own in (risks, *further.values()) if isinstance(own, RiskAssessment)]
    return {
        stem: [
            {**row, "horizon": found.horizon} if found.horizon else row
            for found in assessed
            for row in rows_of(found)
        ]
        for stem, rows_of in _SHEETS.items()
    }


def _risks(found: RiskAssessment) -> Iterator[Row]:
    for name, own in found.models.items():
        row = estimates(auc=own.auc, brier=own.brier, slope=own.slope, intercept=own.intercept)
        row["mean_risk"] = float(own.risks.mean())
        if not found.timed:
            row |= estimates(observed_over_expected=own.ratio)
        else:
            row["aalen_johansen"] = found.aalen_johansen
            row |= estimates(observed_over_expected=own.ratio, concordance=own.concordance)
            row |= {"observed": found.prevalence, "expected": own.expected}
            row["left_out"] = found.left_out
        yield {"model": name, **row}


def _calibration(found: RiskAssessment) -> Iterator[Row]:
    for name, own in found.models.items():
        for group, (risk, share) in enumerate(own.groups, start=1):
            yield {"model": name, "group": group, "risk": risk, **estimates(observed=share)}


def _net_benefit(found: RiskAssessment) -> Iterator[Row]:
    for name, own in found.models.items():
        columns = np.column_stack([DECISION_THRESHOLDS, own.net_benefit, found.treat_all])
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
