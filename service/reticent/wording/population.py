"""What is said of the population that a model's risks assume."""

from reticent.schemas.groups import Population

_BASES = {
    "cohort": "as in the cohort",
    "weights": "as in the cohort once its sampling weights are applied",
    "stated": "as was stated for it",
    "site": "as was stated for this site",
}
ENRICHED = (
    "Its classes are exactly equal, so it was probably enriched: where the outcome is rarer, "
    "these risks are too high."
)


def assumed(population: Population, event: str) -> str:
    """``event`` is the outcome with any horizon, such as "dementia within 4 years"."""
    percent = 100 * population.prevalence
    digits = 2 if percent < 1 else 3 if percent < 99 else 4
    said = (
        f"The risks assume a prevalence of {percent:.{digits}g}% for {event}, "
        f"{_BASES[population.basis]}."
    )
    return f"{said} {ENRICHED}" if population.equal_classes else said
