"""Simulated patients whose onset is found only at a visit, and whose true risks have a formula."""

from dataclasses import dataclass

import numpy as np

VISITS = {
    "time": "year",
    "unit": "years",
    "diagnosis": "dx",
    "eligible": "MCI",
    "onset": "dementia",
}
_FIVE_WEEKS = 35 / 365.25
_YEARS = 6


@dataclass(frozen=True)
class Clinic:
    gap: float = 1.0
    late: float = 0.0
    """In years, after every appointment but the first."""
    missed: float = 0.0
    leaving: float = 0.05
    """The yearly rate of dropping out, for an average patient."""
    sick_leave: float = 0.0
    """The log hazard ratio of dropping out, for each deviation of a worse memory."""
    death: float = 0.0

    def patients(self, count, seed):
        random = np.random.default_rng(seed)
        memory, tau = random.normal(size=(2, count)).round(2)
        return [{"memory": m, "tau": t} for m, t in zip(memory.tolist(), tau.tolist(), strict=True)]

    def risks(self, patients, years):
        rates = np.array([_hazard(patient) for patient in patients])
        return rates / (rates + self.death) * -np.expm1(-(rates + self.death) * years)

    def records(self, count, seed=0):
        """Return a row for each visit, and for each death that came before a patient left."""
        random, records = np.random.default_rng([seed, 1]), []
        for number, patient in enumerate(self.patients(count, seed)):
            leaving = self.leaving * np.exp(-self.sick_leave * patient["memory"])
            rates = np.maximum([_hazard(patient), leaving, self.death], 1e-9)
            onset, leaves, dies = random.exponential(1 / rates)
            planned = np.arange(self.gap, _YEARS + 0.5, self.gap) + self.late
            planned += random.uniform(-_FIVE_WEEKS, _FIVE_WEEKS, len(planned))
            kept = (planned < leaves) & (random.random(len(planned)) >= self.missed)
            for year in (0.0, *planned[kept].tolist()):
                state = "died" if dies < year else "dementia" if onset < year else "MCI"
                when = {"year": round(min(year, float(dies)), 4), "dx": state}
                records.append({"id": f"s{seed}-{number}"} | when | patient)
                if state != "MCI":
                    break
        return records


def _hazard(patient):
    return 0.165 * np.exp(-0.9 * patient["memory"] + 0.5 * patient["tau"])


SCHEDULES = {
    "yearly": Clinic(),
    "yearly, 18 days late": Clinic(late=18 / 365.25),
    "yearly, a fifth missed": Clinic(missed=0.2),
    "every two years": Clinic(gap=2.0),
}
