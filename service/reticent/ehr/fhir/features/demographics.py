"""The features that come from the Patient resource."""

from datetime import date, timedelta

from reticent.ehr.fhir.features.clock import Clock
from reticent.ehr.fhir.features.findings import Finding
from reticent.ehr.fhir.resources.bundles import Resource
from reticent.ehr.fhir.resources.elements import read_date, text
from reticent.schemas.features import Column
from reticent.schemas.fhir import PassedOver
from reticent.study.codes import Code
from reticent.study.durations import YEAR
from reticent.study.fhir import Origin, feature_value


class Person:
    def __init__(self, patient: Resource) -> None:
        self.resource = patient
        self._birth = read_date(patient.content.get("birthDate"))

    def is_born(self, clock: Clock) -> bool:
        return self._birth is not None and clock.has_begun(self._birth)

    def completed_years(self, clock: Clock) -> int:
        born, today = self._born, clock.today()
        return max(today.year - born.year - ((today.month, today.day) < (born.month, born.day)), 0)

    def find(self, column: Column, origin: Origin, clock: Clock) -> Finding:
        if not origin.is_age:
            return self._gender(column, origin)
        if self._birth is None or not self.is_born(clock):
            birth_date = self.resource.content.get("birthDate")
            unread = (PassedOver("an invalid birth date", None),) if birth_date else ()
            return Finding(column, passed=unread)
        age: float
        if origin.patient == "age":
            age = self.completed_years(clock)
        else:
            age = max(round((clock.today() - self._born).total_seconds() / YEAR, 2), 0)
        try:
            years = feature_value(column, age)
        except ValueError as error:
            return Finding(column, flaw=f"is out of range ({error})")
        if self._birth.last - self._birth.first > timedelta(days=1):
            return Finding(column, years, remark="approximate: the birth date is incomplete")
        return Finding(column, years, remark="on that day" if clock.is_past else "today")

    @property
    def _born(self) -> date:
        """A birth date that gives only the year or month counts from its middle."""
        assert self._birth is not None
        return (self._birth.first + (self._birth.last - self._birth.first) / 2).date()

    def _gender(self, column: Column, origin: Origin) -> Finding:
        gender = text(self.resource.content.get("gender"))
        if (value := origin.coded_values().get(Code("", gender))) is None:
            unmapped = (PassedOver("a gender that is not mapped", None),) if gender else ()
            return Finding(column, passed=unmapped)
        return Finding(column, feature_value(column, value), remark="administrative gender")
