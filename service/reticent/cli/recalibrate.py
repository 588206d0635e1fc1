"""``reticent recalibrate``."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from reticent.cli import options
from reticent.cli.console import print_table, say, warn
from reticent.cli.figures import print_answer_counts, print_sets, print_zones
from reticent.cohort.cohort import Cohort
from reticent.evaluation import recalibration
from reticent.evaluation.site_prevalence import shift_to_prevalence
from reticent.evaluation.unlabelled import read_unlabelled
from reticent.model.decision import decide
from reticent.model.population import cutoffs_by_group
from reticent.model.trained import TrainedModel
from reticent.persistence.shadow import check_served, save_shadow
from reticent.persistence.storage import MANIFEST_FILE, check_destination, load_model, save_model
from reticent.persistence.versions import SHADOW_FOLDER
from reticent.schemas.models import LocalFigures
from reticent.study.keywords import SiteSettings
from reticent.text import visible
from reticent.wording.notices.model_notices import SIMULATED
from reticent.wording.numbers import span_of

_MEASURES = ("Mean risk", "Had the outcome", "Calibration slope", "Brier score", "AUC")


@options.study_flags(SiteSettings.__annotations__, positive=options.SITE_POSITIVE)
def recalibrate(
    model_path: options.SavedModel,
    table: Annotated[
        Path,
        typer.Argument(
            metavar="LOCAL-DATA", help="The site's patients. Without outcomes, give --prevalence."
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder to save in. [default: MODEL's]")
    ] = None,
    ignore_include: options.IgnoreInclude = None,
    shadow: options.Shadow = False,
    **settings: Any,
) -> None:
    """Save a new version whose risks and thresholds fit another site. No classifier is refitted."""
    saved = load_model(model_path)
    is_version = (model_path / MANIFEST_FILE).exists()
    folder = out or (model_path.absolute().parent if is_version else model_path)
    check_destination(folder)
    if shadow:
        check_served(folder)
    ignored = ignore_include or ()
    if site := read_unlabelled(saved.model, table, settings, ignored):
        model = shift_to_prevalence(saved.model, site, saved.version)
    else:
        model = recalibration.recalibrate(
            saved.model, table, settings, ignore_include=ignored, version=saved.version
        )
    made = (save_shadow if shadow else save_model)(model, folder)
    if model.metadata.study.simulated:
        print(SIMULATED.message)
    for view in model.by_horizon:
        if site:
            _print_shift(saved.model, view, site.cohort)
        else:
            _print_change(view)
        _print_group_cutoffs(view)
    warn(dict.fromkeys(notice for view in model.by_horizon for notice in view.metadata.notices))
    say(f"Saved {(folder / SHADOW_FOLDER if shadow else folder) / made.version}")


def _print_shift(before: TrainedModel, after: TrainedModel, site: Cohort) -> None:
    print(f"Recalibrated without outcomes. Among the site's {site.patient_count:,} patients:\n")
    negative, positive = map(visible, after.metadata.classes)
    names = ["Mean risk", f"Answered {negative}", "Unpredictable", f"Answered {positive}"]
    names += ["Ruled out up to", "Ruled in from"]
    rows = zip(names, _at_site(before, site), _at_site(after, site), strict=True)
    print_table([("", "Before", "After"), *rows], left=1)
    print(flush=True)


def _at_site(model: TrainedModel, site: Cohort) -> list[str]:
    rule, thresholds, weights = model.metadata.rule, model.metadata.thresholds, site.row_weights
    made = decide(model.predict_raw(site.values), rule, thresholds, site.values)
    given = ~np.isnan(made.risk[:, 0])
    zones = made.answered & ~made.positive, ~made.answered, made.answered & made.positive
    mean = np.average(made.risk[given, 0], weights=weights[given])
    shares = (mean, *np.average(zones, axis=1, weights=weights))
    return [*(f"{share:.1%}" for share in shares), *map(_percent, thresholds.cutoffs)]


def _print_group_cutoffs(model: TrainedModel) -> None:
    rows = [
        (visible(f"{each.column}: {each.name}"), *map(_percent, (*each.rule_out.values(), rule_in)))
        for each in cutoffs_by_group(model.metadata)
        if (rule_in := each.rule_in) is not None
    ]
    if rows:
        print_table([("Group", "Ruled out up to", "Ruled in from"), *rows], left=1)
        print(flush=True)


def _percent(risk: float) -> str:
    return f"{100 * risk:.3g}%"


def _print_change(model: TrainedModel) -> None:
    metadata, change = model.metadata, model.metadata.recalibration
    assert change is not None
    if years := metadata.study.years_ahead:
        print(f"Horizon of {span_of(years)}.")
    print(
        f"Recalibrated on {change.patients:,} patients. Each was held out for their own figures.\n"
    )
    rows = list(zip(_MEASURES, _cells(change.before), _cells(change.after), strict=True))
    if change.after.predicted is None:
        rows = [row for row in rows if row[1:] != ("-", "-")] if metadata.sets else []
    if rows:
        print_table([("", "Before", "After"), *rows], left=1)
        if metadata.is_weighted:
            kinds = {"censoring": metadata.is_censored, "the population": metadata.sampled}
            why = " and ".join(kind for kind, applies in kinds.items() if applies)
            print(f"These and the accuracies are estimates, all with the same weights for {why}.")
        print()
    for title, figures in (("Before", change.before), ("After", change.after)):
        print(f"{title}:\n")
        print_answer_counts([figures.answers])
    if metadata.sets:
        print_sets(metadata.sets)
    if metadata.zones and any(metadata.study.targets):
        print_zones(
            metadata.zones, metadata.classes, metadata.thresholds, weighted=metadata.is_weighted
        )
    if guarantee := model.guarantee(metadata.thresholds):
        print(visible(guarantee.statement), flush=True)


def _cells(local: LocalFigures) -> list[str]:
    values = (local.predicted, local.observed, local.slope, local.brier, local.auc)
    styles = (".1%", ".1%", ".2f", ".3f", ".3f")
    return ["-" if v is None else format(v, style) for v, style in zip(values, styles, strict=True)]
