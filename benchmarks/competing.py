"""The risk of a competing event against the truth in simulations, beside Cox's own incidence.

python -m benchmarks.competing [--cohorts N]
"""

import argparse
from dataclasses import replace

import numpy as np

from reticent.model.rules import RULES
from reticent.training.fit import fit_horizons
from reticent.training.parallel import Workers
from tests.simulations.follow_up import STUDY, Population
from tests.support import QUICK_FITS, make_cohort

HORIZONS = (2, 5, 10)
SETTINGS = STUDY | QUICK_FITS | {"id": None, "horizon": HORIZONS}


class Interacting(Population):
    """Both hazards have interactions, which Cox regression cannot follow."""

    def hazards(self, x):
        event, death = super().hazards(x)
        return event, death * np.exp(0.5 * x[:, 3] * x[:, 4] - 0.3)


POPULATIONS = {
    "moderate": Population(),
    "strong": Population(strength=2),
    "misspecified": Interacting(curved=True),
    "few deaths": Population(death=0.003),
}


def one_cohort(population: Population, seed: int) -> np.ndarray:
    """Return (figures, horizons), in the order in which ``main`` names them."""
    cohort, study = make_cohort(population.draw(1_500, seed)[0], **SETTINGS)
    model = fit_horizons(cohort, study, RULES["blend"], Workers(jobs=1))[0].predictor
    plain = replace(model, competing=replace(model.competing, calibrations=()))
    frail = replace(population, death=2 * population.death)
    site, _ = make_cohort(frail.draw(1_500, 1_000 + seed)[0], **SETTINGS)
    moved = model.map(lambda each, n: each.recalibrated(site.by_horizon[n], study))
    new = population.features(2_000, np.random.default_rng([seed, 1]))
    ours, cox, mended = (
        each.predict_raw(new).curves.risks
        for each in (model, plain, moved.recalibrate_competing(site))
    )
    truth, there = (
        np.column_stack([each.risks(new, years)[1] for years in HORIZONS])
        for each in (population, frail)
    )
    ranked = ours[:, -1, 0].argsort()
    figures = [
        risks[rows]
        for rows in (ranked, ranked[:400], ranked[-400:])
        for risks in (truth, cox[..., 3], ours[..., 3])
    ]
    figures += [np.abs(cox[..., 3] - truth), np.abs(ours[..., 3] - truth)]
    figures += [(ours[..., 4] <= truth) & (truth <= ours[..., 5]), there, mended[..., 3]]
    return np.array([each.mean(axis=0) for each in figures])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=20, help="of each population")
    cohorts = parser.parse_args().cohorts
    line = (
        "true / Cox / calibrated: all {:.3f} / {:.3f} / {:.3f}, lowest fifth of event risk "
        "{:.3f} / {:.3f} / {:.3f}, highest {:.3f} / {:.3f} / {:.3f}; error {:.4f} / {:.4f}; the "
        "range covers {:.0%}; with twice the hazard of death, true {:.3f} and recalibrated {:.3f}"
    )
    for name, population in POPULATIONS.items():
        means = np.mean([one_cohort(population, seed) for seed in range(cohorts)], axis=0)
        for years, figures in zip(HORIZONS, means.T, strict=True):
            print(f"{name}, {years} years: {line.format(*figures)}", flush=True)


if __name__ == "__main__":
    main()
