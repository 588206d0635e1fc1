"""``reticent equation`` and ``reticent effects``."""

import csv
import io
import sys
import warnings
from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from reticent.cli import options
from reticent.cli.console import print_table, say
from reticent.errors import ReticentError
from reticent.model.explain.publication import equation_of
from reticent.model.metadata import Metadata
from reticent.model.summary import outcome_words
from reticent.persistence.storage import load_model
from reticent.schemas.publication import BLANK, Equation, Term
from reticent.text import as_text, spreadsheet_text, visible
from reticent.wording.notices.model_notices import SIMULATED

_NAMES = {
    "ridge": "Logistic regression with a ridge penalty",
    "lasso": "Logistic regression with a lasso penalty",
    "lr": "Logistic regression",
}
_MEASURES = {"auc": "AUC", "brier": "Brier score"}


def equation(
    model_path: options.SavedModel,
    classifier: Annotated[
        str | None, typer.Option(metavar="NAME", help="ridge, lasso or lr. [default: ridge]")
    ] = None,
    horizon: options.Horizon = None,
    as_json: options.Json = False,
) -> None:
    """Print a regression's equation and odds ratios, and what it loses against the model."""
    metadata = load_model(model_path).model.at(horizon).metadata
    found = equation_of(metadata, classifier)
    if metadata.study.simulated:
        say(SIMULATED.message)
    if as_json:
        print(dumps(asdict(found), indent=1, ensure_ascii=False))
        return
    print(
        f"{_NAMES[found.classifier]}, for the risk of {visible(outcome_words(metadata))}, "
        f"from {metadata.patients:,} patients.\n\n{found}\n"
    )
    if any(term.category for term in found.terms):
        print("A bracket is 1 where it is true, and otherwise 0.\n")
    if any(term.category == BLANK for term in found.terms):
        print(f"A missing value takes its stand-in below, and also its {BLANK} term.\n")
    header = ["Feature", "Change", "If missing, use", "Odds ratio", "95% interval"]
    print_table([header, *map(_row, found.terms)], left=3)
    if found.classifier != "lr":
        print("\nThe penalty draws odds ratios toward 1. For the usual ones, use --classifier lr.")
    _print_losses(found, metadata)


def _row(term: Term) -> list[str]:
    typical = term.typical if isinstance(term.typical, str) else f"{term.typical:.7g}"
    step = f"+{as_text(term.step)} {term.unit or ''}".strip()
    change = step if term.category is None else f"{term.category} against {typical}"
    texts = map(visible, (term.feature, change, typical))
    return [*texts, f"{term.odds_ratio:#.3g}", f"{term.low:#.3g} to {term.high:#.3g}"]


def _print_losses(found: Equation, metadata: Metadata) -> None:
    if not found.comparisons:
        print("\nThe model gives no risk to compare it with. One with the rule blend does.")
        return
    name = "Blend" if metadata.rule.policy.decides_by == "risk" else "Model"
    print(f"\nCross-validated, on the patients to whom the {name.lower()} gave a risk:\n")
    rows = [
        [
            _MEASURES[each.measure],
            *(f"{value:.3f}" for value in (each.equation, each.model)),
            f"{each.loss:z.3f}",
            f"{each.low:z.3f} to {each.high:z.3f}",
        ]
        for each in found.comparisons
    ]
    print_table([["", "Equation", name, "Equation loses", "95% interval"], *rows], left=1)


def effects(
    model_path: options.SavedModel,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them in a .png, .svg or .pdf file.")
    ] = None,
    horizon: options.Horizon = None,
) -> None:
    """Print, as CSV, how a typical patient's risk, or each class's, changes with each feature."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ReticentError("--plot must name a .png, .svg or .pdf file.")
    model = load_model(model_path).model.at(horizon)
    if model.metadata.study.simulated:
        say(SIMULATED.message)
    if plot:
        from reticent.evaluation.effects_plot import MOST_DRAWN, draw_effects

        image = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):  # of glyphs that the font lacks
            draw_effects(model).savefig(image, format=plot.suffix[1:].lower(), dpi=150)
        plot.write_bytes(image.getvalue())
        features = {effect.feature for effect in model.effects}
        cut = f", with the {MOST_DRAWN} largest" if len(features) > MOST_DRAWN else ""
        say(f"Wrote {plot}{cut}")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    header = ["feature", "value", model.effects[0].scale, "low", "high"]
    writer.writerow([*header, "of_class"] if model.effects[0].of_class else header)
    for effect in model.effects:
        of_class = [spreadsheet_text(effect.of_class)] if effect.of_class else []
        for point in effect.points:
            value = spreadsheet_text(point.value) if isinstance(point.value, str) else point.value
            name = spreadsheet_text(effect.feature)
            writer.writerow([name, value, point.risk, point.low, point.high, *of_class])
