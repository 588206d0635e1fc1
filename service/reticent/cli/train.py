"""``reticent train``."""

from pathlib import Path
from typing import Annotated

import typer

from reticent.cli import options
from reticent.cli.console import print_table, progress_bar, say, visible, warn
from reticent.cohort.cohort import read_cohort
from reticent.cohort.study import open_study
from reticent.errors import quoted
from reticent.model.advice import SIMULATED
from reticent.model.facts import Facts
from reticent.model.parallel import Workers
from reticent.model.rules import RULES, parse_rule
from reticent.model.storage import check_destination, save_model
from reticent.model.training import train_model
from reticent.model.validation import Tally


def train(
    source: Annotated[Path, typer.Argument(metavar="DATA|STUDY.toml", help="A table or a study.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model's folder: models/NAME.")],
    target: options.Target = None,
    positive: options.Positive = None,
    id_column: options.Id = None,
    drop: options.Drop = None,
    categorical: options.Categorical = None,
    missing: options.Missing = None,
    decimal: options.Decimal = None,
    sheet: options.Sheet = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table to use in place of the study's.")
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"{', '.join(RULES)}, or pairs such as ridge:venn_abers,nb:cp_pr. "
            "[default: calibrated]",
        ),
    ] = None,
    framework: Annotated[
        str | None, typer.Option(metavar="NAME", help="cross or inductive. [default: cross]")
    ] = None,
    mondrian: Annotated[
        bool | None, typer.Option(help="Compute conformal p-values within each class.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="T", help="The model's default. [default: 0.9]")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="[default: 0]")] = None,
    jobs: options.Jobs = None,
) -> None:
    """Train and validate a model, and save it as a new version. Flags override a study file."""
    flags = options.given(
        target=target,
        positive=positive,
        id=id_column,
        drop=drop,
        categorical=categorical,
        missing=missing,
        decimal=decimal,
        sheet=sheet,
        data=data,
        rule=rule,
        framework=framework,
        mondrian=mondrian,
        threshold=threshold,
        seed=seed,
    )
    study = open_study(source, flags)
    parse_rule(study.rule)  # a misspelt rule should not wait for a large table
    check_destination(out)
    cohort = read_cohort(study)
    with progress_bar("Fitting") as progress:
        model = train_model(cohort, study, Workers(jobs, progress))
    saved = save_model(model, out)
    print_summary(model.facts)
    warn(model.facts.notices)
    say(f"Saved {out / saved.version}")


def print_summary(facts: Facts) -> None:
    if facts.study.simulated:
        print(SIMULATED)
    classes = " and ".join(f"{count} {quoted(name)}" for name, count in facts.rows.items())
    rule = facts.rule
    print(f"{facts.patients} patients, {len(facts.columns)} features; rows: {classes} (positive).")
    pairs = ", ".join(map(str, rule.pairs)) if len(rule.pairs) <= 8 else f"{len(rule.pairs)} pairs"
    print(f"Rule {rule.name}, framework {facts.study.framework}: {pairs}.")
    if rule.measures_margins:
        print("Its estimate is a distance from the boundary, not a chance of being right.")
    print(f"\nCross-validated in {facts.study.folds} folds, by patient:\n", flush=True)
    rows = [["Threshold", "Answer", "Answered", "Share", "Accuracy", "90% interval"]]
    for figures in facts.headline:
        threshold = str(figures.threshold).ljust(4, "0")
        rows.append([threshold, "(either)", *_cells(figures.overall)])
        rows += [["", visible(name), *_cells(tally)] for name, tally in figures.classes.items()]
    print_table(rows, left=2)
    print(flush=True)


def _cells(tally: Tally) -> list[str]:
    counts = [str(tally.answered), f"{tally.share:.0%}"]
    if tally.accuracy is None:
        return [*counts, "-", "-"]
    return [*counts, f"{tally.accuracy:.3f}", f"{tally.low:.2f} to {tally.high:.2f}"]
