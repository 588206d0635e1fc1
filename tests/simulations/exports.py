"""A simulated population whose true risks are known, and its Bulk Data export as of any day.

Patients come about once a year. How fast their MMSE falls sets their hazard of dementia, and they
differ much in their usual score, so a history says more than one visit. Each hazard is constant.
Dementia is recorded on its day, with an Encounter, unless the patient has stopped coming. Every
death is recorded. Dates have no time of day, and ``recorded`` says when each resource appears.

    population = simulate(300)
    population.write_export(folder, date(2020, 1, 1))
"""

import gzip
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

RECORD_NUMBERS = "urn:oid:1.2.3.4"
FIRST_DAY, LAST_DAY = date(2010, 1, 1), date(2025, 12, 31)
LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
MMSE, CREATININE = "72106-8", "2160-0"
DEMENTIA, DIABETES, METFORMIN = "26929004", "44054006", "860975"

STUDY = f"""\
horizon = 3

[features]
age = {{ min = 40, max = 120, unit = "years" }}
sex = {{}}
mmse = {{ min = 0, max = 30, unit = "points", description = "MMSE" }}
creatinine = {{ min = 0, max = 20, unit = "mg/dL" }}
diabetes = {{}}
metformin = {{}}

[fhir]
outcome = "dementia"
max_age = "2y"
identifier = "{RECORD_NUMBERS}"

[fhir.features]
age = {{ patient = "age" }}
sex = {{ patient = "gender" }}
mmse = {{ codes = "loinc|{MMSE}", units = "{{score}}" }}
creatinine = {{ codes = "loinc|{CREATININE}", units = {{ "mg/dL" = 1, "umol/L" = 0.0113 }} }}
diabetes = {{ conditions = "snomed|{DIABETES}" }}
metformin = {{ medications = "rxnorm|{METFORMIN}" }}

[fhir.eligibility]
min_age = 60
exclude.dementia = ["snomed|{DEMENTIA}"]

[fhir.events]
event = ["snomed|{DEMENTIA}"]
competing = ["death"]
"""


class Visit(NamedTuple):
    day: date
    mmse: int
    creatinine: float | None
    """In mg/dL."""


@dataclass(frozen=True)
class Person:
    id: str
    number: str
    """The record number."""
    sex: str
    born: date
    visits: list[Visit]
    dementia_hazard: float
    """For each year, as is the next."""
    death_hazard: float
    dementia: date | None
    """The true day, if it came before death. It may lie beyond ``LAST_DAY``."""
    death: date
    lost: date
    """From this day only a death reaches the chart."""
    diabetes: date | None
    metformin: tuple[date, date] | None

    def true_risk(self, years: float) -> float:
        """Of dementia before death, from any day on which the patient has had neither."""
        either = self.dementia_hazard + self.death_hazard
        return self.dementia_hazard / either * (1 - math.exp(-either * years))

    @property
    def diagnosed(self) -> date | None:
        """The day on which the chart learns of the dementia."""
        return self.dementia if self.dementia and self.dementia < self.lost else None

    def resources(self, as_of: date, unmapped: int = 1) -> list[dict]:
        """Return the chart at the end of that day, with ``unmapped`` other results a visit."""
        if as_of < self.visits[0].day:
            return []
        subject = {"subject": {"reference": f"Patient/{self.id}"}}
        own = (each | subject for day, each in self.recorded(as_of, unmapped) if day <= as_of)
        patient = {
            "resourceType": "Patient",
            "id": self.id,
            "identifier": [{"system": RECORD_NUMBERS, "value": self.number}],
            "active": self.death > as_of,
            "gender": self.sex,
            "birthDate": str(self.born),
        }
        if self.death <= as_of:
            patient["deceasedDateTime"] = str(self.death)
        return [patient, *own]

    def bundle(self, as_of: date) -> dict:
        """The same as a Bundle to post, which says that its empty lists were searched."""
        searches = [
            {"resourceType": "Bundle", "link": [{"relation": "self", "url": f"{kind}?patient=x"}]}
            for kind in ("Condition", "MedicationRequest")
        ]
        entries = [{"resource": each} for each in (*self.resources(as_of), MEDICATION, *searches)]
        return {"resourceType": "Bundle", "type": "collection", "entry": entries}

    def recorded(self, as_of: date, unmapped: int) -> Iterator[tuple[date, dict]]:
        for n, (day, mmse, creatinine) in enumerate(self.visits):
            yield day, _encounter(f"{self.id}-e{n}", day)
            yield day, _result(f"{self.id}-m{n}", day, MMSE, mmse, "{score}")
            if creatinine is not None:  # every other sample goes to a laboratory with SI units
                si = round(creatinine / 0.0113, 4), "umol/L"
                amount = si if n % 2 else (creatinine, "mg/dL")
                yield day, _result(f"{self.id}-c{n}", day, CREATININE, *amount)
            for k in range(unmapped):
                yield day, _result(f"{self.id}-o{n}-{k}", day, f"{9000 + k}-0", 60 + k, "/min")
        if day := self.diabetes:
            yield day, _condition(f"{self.id}-diabetes", day, DIABETES)
        if day := self.diagnosed:
            yield day, _encounter(f"{self.id}-diagnosis", day)
            yield day, _condition(f"{self.id}-dementia", day, DEMENTIA)
        if self.metformin:
            start, end = self.metformin
            order = {
                "resourceType": "MedicationRequest",
                "id": f"{self.id}-metformin",
                "status": "active" if as_of <= end else "completed",
                "intent": "order",
                "medicationReference": {"reference": "Medication/metformin"},
                "authoredOn": str(start),
                "dispenseRequest": {"validityPeriod": {"start": str(start), "end": str(end)}},
            }
            yield start, order


@dataclass(frozen=True)
class Population:
    people: list[Person]
    unmapped: int = 1
    """How many results of each visit the study does not read."""

    def write_export(self, folder: Path, as_of: date = LAST_DAY, *, manifest: bool = True) -> Path:
        """Write what had been recorded by the end of that day, with that day's statuses."""
        folder.mkdir(parents=True, exist_ok=True)
        kinds = ("Patient", "Encounter", "Observation", "Condition", "MedicationRequest")
        counts = dict.fromkeys((*kinds, "Medication"), 0)
        charts = (person.resources(as_of, self.unmapped) for person in self.people)
        with ExitStack() as stack:
            files = {
                kind: stack.enter_context(gzip.open(folder / f"{kind}.000.ndjson.gz", "wb", 1))
                for kind in counts
            }
            for chart in charts:
                for resource in chart:
                    files[resource["resourceType"]].write(orjson.dumps(resource) + b"\n")
                    counts[resource["resourceType"]] += 1
            files["Medication"].write(orjson.dumps(MEDICATION) + b"\n")
            counts["Medication"] = 1
        if manifest:
            content = {
                "transactionTime": f"{as_of}T23:59:59Z",
                "request": "https://ehr.example/fhir/Patient/$export",
                "output": [{"type": kind, "count": count} for kind, count in counts.items()],
                "error": [],
            }
            (folder / "manifest.json").write_bytes(orjson.dumps(content))
        return folder


def simulate(
    patients: int = 300, seed: int = 0, *, unmapped: int = 1, visits_a_year: float = 1
) -> Population:
    """First visits lie in the eight years from ``FIRST_DAY``."""
    random = np.random.default_rng(seed)
    return Population([_person(n, random, visits_a_year) for n in range(patients)], unmapped)


def _person(n: int, random: np.random.Generator, visits_a_year: float) -> Person:
    first = _after(FIRST_DAY, random.uniform(0, 8))
    age, usual, decline = random.uniform(58, 82), random.normal(26, 1.8), random.exponential(0.6)
    is_diabetic, creatinine = random.random() < 0.3, random.lognormal(0, 0.2)
    hazard = 0.02 * math.exp(1.5 * min(decline, 2) + 0.04 * (age - 70) + 0.4 * is_diabetic)
    mortality = 0.025 * math.exp(0.07 * (age - 70))
    dementia, death, lost = (
        _after(first, 0.01 + min(random.exponential(1 / rate), 200))
        for rate in (hazard, mortality, 0.03)
    )
    visits, year = [], 0.0
    while (day := _after(first, year)) < min(death, lost, _after(dementia, 1), LAST_DAY):
        mmse = int(np.clip(round(usual - decline * year + random.normal(0, 0.7)), 0, 30))
        measured = round(creatinine * random.lognormal(0, 0.05), 2)
        visits.append(Visit(day, mmse, measured if random.random() < 0.85 else None))
        year += random.uniform(0.8, 1.2) / visits_a_year
    is_treated = is_diabetic and random.random() < 0.7
    return Person(
        id=f"p{n:06d}",
        number=f"MRN{7_000_000 + n}",
        sex=str(random.choice(["female", "male"])),
        born=_after(first, -age),
        visits=visits,
        dementia_hazard=hazard,
        death_hazard=mortality,
        dementia=dementia if dementia < death else None,
        death=death,
        lost=lost,
        diabetes=first if is_diabetic else None,
        metformin=(first, _after(first, random.uniform(1, 8))) if is_treated else None,
    )


def _after(day: date, years: float) -> date:
    return day + timedelta(days=round(years * 365.25))


def _coded(system: str, code: str) -> dict:
    return {"coding": [{"system": system, "code": code}]}


def _encounter(name: str, day: date) -> dict:
    return {
        "resourceType": "Encounter",
        "id": name,
        "status": "finished",
        "class": {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": "AMB"},
        "period": {"start": str(day), "end": str(day)},
    }


def _result(name: str, day: date, code: str, value: float, unit: str) -> dict:
    categories = "http://terminology.hl7.org/CodeSystem/observation-category"
    return {
        "resourceType": "Observation",
        "id": name,
        "meta": {"versionId": "1", "lastUpdated": f"{day}T12:00:00Z"},
        "status": "final",
        "category": [_coded(categories, "survey" if code == MMSE else "laboratory")],
        "code": _coded(LOINC, code),
        "effectiveDateTime": str(day),
        "valueQuantity": {
            "value": value,
            "unit": unit,
            "system": "http://unitsofmeasure.org",
            "code": unit,
        },
    }


def _condition(name: str, day: date, code: str) -> dict:
    terms = "http://terminology.hl7.org/CodeSystem/condition-"
    return {
        "resourceType": "Condition",
        "id": name,
        "clinicalStatus": _coded(terms + "clinical", "active"),
        "verificationStatus": _coded(terms + "ver-status", "confirmed"),
        "code": _coded(SNOMED, code),
        "onsetDateTime": str(day),
        "recordedDate": str(day),
    }


MEDICATION = {"resourceType": "Medication", "id": "metformin", "code": _coded(RXNORM, METFORMIN)}
