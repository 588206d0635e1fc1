"""The features that come from the Patient resource."""

from datetime import datetime, timedelta
from typing import NamedTuple

from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.resources.bundles import Resource
from reticent.ehr.fhir.resources.elements import read_date, text
from reticent.schemas.features import Column
from reticent.schemas.fhir import PassedOver
from reticent.study.codes import Code
from reticent.study.durations import YEAR
from reticent.study.fhir import Origin, feature_value


class Age(NamedTuple):
    completed: int
    exact: float
    approximate: bool


def age_of(patient: Resource, now: datetime) -> Age | None:
    """A birth date that gives only the year or month counts from its middle."""
    span = read_date(patient.content.get("birthDate"))
    if span is None or span.due > now:
        return None
    born, today = (span.first + (span.last - span.first) / 2).date(), now.date()
    completed = today.year - born.year - ((today.month, today.day) < (born.month, born.day))
    exact = round((today - born).total_seconds() / YEAR, 2)
    return Age(max(completed, 0), max(exact, 0), span.last - span.first > timedelta(days=1))


def from_patient(patient: Resource, column: Column, origin: Origin, now: datetime) -> Finding:
    if not origin.is_age:
        gender = text(patient.content.get("gender"))
        if (value := origin.coded_values().get(Code("", gender))) is None:
            unmapped = (PassedOver("a gender that is not mapped", None),) if gender else ()
            return Finding(column, passed=unmapped)
        return Finding(column, feature_value(column, value), remark="administrative gender")
    if (age := age_of(patient, now)) is None:
        birth_date = patient.content.get("birthDate")
        unread = (PassedOver("an invalid birth date", None),) if birth_date else ()
        return Finding(column, passed=unread)
    try:
        years = feature_value(column, age.completed if origin.patient == "age" else age.exact)
    except ValueError as error:
        return Finding(column, flaw=f"is out of range ({error})")
    remark = "approximate: the birth date is incomplete" if age.approximate else "today"
    return Finding(column, years, remark=remark)
