"""``reticent train``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reticent.classifiers import REGISTRY
from reticent.cli import options
from reticent.cli.console import (
    print_answer_counts,
    print_flow,
    print_zones,
    progress_bar,
    say,
    warn,
)
from reticent.cli.inspect import print_columns
from reticent.cohort.assembly import read_cohort
from reticent.cohort.cohort import Cohort
from reticent.cohort.inspection import summarise
from reticent.errors import listed, quoted
from reticent.model.metadata import Metadata
from reticent.model.rules import parse_rule
from reticent.model.summary import named_pairs
from reticent.model.trained import TrainedModel
from reticent.persistence.shadow import check_served, save_shadow
from reticent.persistence.storage import check_destination, save_model
from reticent.persistence.versions import SHADOW_FOLDER
from reticent.schemas.notices import Notice
from reticent.study.files import open_study
from reticent.text import counted, visible
from reticent.training.parallel import Workers
from reticent.training.train import train_model
from reticent.wording.notices.models import SIMULATED
from reticent.wording.numbers import span_of

_MOST_LISTED = 30


@options.study_flags(options.keys_of(*options.TRAINING, without=["subgroups"]))
def train(
    source: options.Source,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder: models/NAME.")],
    shadow: options.Shadow = False,
    jobs: options.Jobs = None,
    **settings: Any,
) -> None:
    """Train and validate a model, and save it as a new version. Flags override a study file."""
    study = open_study(source, settings)
    parse_rule(study.rule)  # a misspelt rule should not wait for a large table
    check_destination(out)
    if shadow:
        check_served(out)
    cohort = read_cohort(study)
    with progress_bar("Fitting") as progress:
        model = train_model(cohort, study, Workers(jobs, progress))
    saved = (save_shadow if shadow else save_model)(model, out, study.data)
    print_summary(model)
    _print_features(cohort)
    warned: list[Notice] = []
    for own in model.by_horizon:
        print_validation(own)
        warn(notice for notice in own.metadata.notices if notice not in warned)
        warned += own.metadata.notices
    say(f"Saved {(out / SHADOW_FOLDER if shadow else out) / saved.version}")


def print_summary(model: TrainedModel) -> None:
    metadata = model.metadata
    if metadata.study.simulated:
        print(SIMULATED.message)
    print_flow(metadata.flow)
    size = f"{metadata.patients} patients, {counted(len(metadata.columns), 'feature')}"
    print(f"{size}." if metadata.outcome.dates_events else f"{size}; rows: {_rows(metadata)}.")
    if metadata.study.select_features:
        kept = [column.name for column in metadata.columns if column.name not in metadata.unused]
        print(f"Features kept: {listed(kept, 100)}.")


def _print_features(cohort: Cohort) -> None:
    print()
    print_columns(list(map(summarise, cohort.columns[:_MOST_LISTED], cohort.values.T)), roles=False)
    rest = len(cohort.columns) - _MOST_LISTED
    print(f"The command inspect lists these and {rest:,} more.\n" * (rest > 0), flush=True)


def print_validation(model: TrainedModel) -> None:
    """At one horizon, if the model has any."""
    metadata, rule = model.metadata, model.metadata.rule
    if years := metadata.study.years_ahead:
        rows = f"; rows: {_rows(metadata)}" * metadata.outcome.dates_events
        print(f"\nHorizon of {span_of(years)}{rows}.")
    if found := metadata.incidence:
        other = "" if found.competing is None else f", and of a competing one {found.competing:.1%}"
        print(f"By Aalen-Johansen, the cohort's risk of the event is {found.event:.1%}{other}.")
    print(f"Rule {rule.name}, framework {metadata.study.framework}: {named_pairs(model)}.")
    if metadata.study.tune:
        print(_tuning(metadata))
    if rule.measures_margins:
        print("Its estimate is a distance from the boundary, not a chance of being right.")
    who = f"on the {rule.policy.set_aside} set aside" if rule.policy.proof else "by patient"
    print(f"\nCross-validated in {metadata.study.folds} folds, {who}:\n", flush=True)
    print_answer_counts(metadata.headline)
    for name, level in metadata.withheld_from.items():
        if level <= max(figures.thresholds[name] for figures in metadata.headline):
            print(f"{quoted(name)} is withheld from {level:g} up. These figures still count it.\n")
    if metadata.zones:
        print(f"At the model's own {visible(metadata.thresholds.words(metadata.classes))}:\n")
        on_the_risk = rule.policy.cutoffs
        cutoffs = metadata.thresholds if on_the_risk else None
        print_zones(metadata.zones, metadata.classes, cutoffs, weighted=metadata.is_weighted)
    if guarantee := model.guarantee(metadata.thresholds):
        print(visible(guarantee.statement), flush=True)


def _rows(metadata: Metadata) -> str:
    known = " and ".join(f"{count} {quoted(name)}" for name, count in metadata.rows.items())
    censored = metadata.row_count - sum(metadata.rows.values())
    return f"{known} (positive)" + f", and {censored} censored" * bool(censored)


def _tuning(metadata: Metadata) -> str:
    chosen = [
        f"{name} C={settings['C']:g}, gamma={settings['gamma']:.3g}"
        for name, settings in metadata.classifiers.items()
        if REGISTRY[name].is_svm
    ]
    return f"Tuned: {'; '.join(chosen)}." if chosen else "The rule has no SVM to tune."
