"""Whether the risks hold at each visit, and what history adds, in plain words."""

from reticent.evaluation.measures.resampling import Estimate
from reticent.evaluation.measures.visits import ALL, FIRST, LATER, ByVisit, Gain, VisitRisks
from reticent.evaluation.verdicts.risks import calibration_faults, in_words

_HARMLESS = -0.05  # a scaled Brier score


def visit_findings(found: ByVisit | None) -> list[str]:
    if found is None:
        return []
    sentences = []
    for name in filter(found.groups.__contains__, (FIRST, LATER)):
        group = found.groups[name]
        where = f"At {name} visits ({group.rows:,}),"
        if (risks := group.risks) is None:
            sentences.append(f"{where} the risks were not assessed. {group.note}")
        else:
            sentences.append(
                f"{where} observed over expected is {in_words(risks.ratio)} and AUC "
                f"{in_words(risks.auc)}."
            )
    return [" ".join(sentences), f"History: {_history(found)}"]


def _history(found: ByVisit) -> str:
    if not found.with_history:
        return f"{found.rule} used none here, so each risk rests on the current visit alone."
    overall, later = (found.groups[name].gain for name in (ALL, LATER))
    if overall is None:
        return "there are too few outcomes to tell what it adds."
    words = f"over all visits it adds {_gain(overall)}"
    if later:
        words += f", and at later visits {_gain(later)}"
    words += (
        f". With it withheld, observed over expected is {in_words(overall.withheld.ratio)} and "
        f"the slope {in_words(overall.withheld.slope)}."
    )
    if found.with_history < found.models:
        words += f" Only {found.with_history} of the {found.models} folds' models kept it."
    return words


def _gain(gain: Gain) -> str:
    return f"{_signed(gain.scaled_brier)} to the scaled Brier score and {_signed(gain.auc)} to AUC"


def _signed(found: Estimate | None) -> str:
    return f"{found.value:+z.3f} ({found.low:z.3f} to {found.high:z.3f})" if found else "undefined"


def visit_faults(risks: VisitRisks | None) -> list[str]:
    """Risks that hardly vary have a slope of mere noise, which is no fault if it does no harm."""
    if risks is None:
        return []
    auc, brier = risks.auc, risks.scaled_brier
    flat = auc and brier and auc.low <= 0.5 and brier.value > _HARMLESS
    return calibration_faults(None if flat else risks.slope, risks.ratio)


def visit_cautions(found: ByVisit | None) -> list[str]:
    """A fault of the later visits together is not repeated for each part of them."""
    if found is None:
        return []
    cautions, of_later = [], visit_faults(found.groups[LATER].risks)
    for name, group in found.groups.items():
        faults = visit_faults(group.risks)
        if name not in (FIRST, LATER):
            faults = [fault for fault in faults if fault not in of_later]
        if faults and name != ALL:
            cautions.append(f"At {name} visits, the risks were {' and '.join(faults)}.")
    if gain := found.groups[ALL].gain:
        if faults := visit_faults(gain.withheld):
            cautions.append(f"With history withheld, the risks were {' and '.join(faults)}.")
        if gain.scaled_brier and gain.scaled_brier.high < 0:
            cautions.append("The risks were better with history withheld than with it.")
    return cautions
