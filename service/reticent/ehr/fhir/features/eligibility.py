"""Whether the model is for this patient at all. Where that is in doubt, it is not."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from reticent.ehr.fhir.features.demographics import age_of
from reticent.ehr.fhir.features.findings import Objection
from reticent.ehr.fhir.resources.bundles import Chart, Resource
from reticent.ehr.fhir.resources.concepts import Concepts
from reticent.ehr.fhir.resources.elements import codes, is_modified, parts, statuses, wordings
from reticent.ehr.fhir.resources.identity import Identity
from reticent.errors import shortened
from reticent.study.codes import Pattern
from reticent.study.fhir import Eligibility

_VOID = {"refuted", "entered-in-error"}
_ESTABLISHED = {"confirmed", "provisional"}
_ONGOING = {"active", "recurrence", "relapse"}


def of_patient(patient: Resource, rules: Eligibility, now: datetime) -> Iterator[Objection]:
    content = patient.content
    died = content.get("deceasedDateTime") or content.get("_deceasedDateTime")
    if died or content.get("deceasedBoolean") not in (None, False, "false"):
        yield Objection("deceased", "the patient is recorded as deceased")
        return
    replaced = any(link.get("type") == "replaced-by" for link in parts(content.get("link")))
    if replaced or content.get("active") is False:
        yield Objection("inactive_record", "this patient record is inactive or was replaced")
    if is_modified(content):
        reason = "this patient record has a modifier extension, or rules of its own"
        yield Objection("inactive_record", reason)
    if rules.min_age is None and rules.max_age is None:
        return
    if (age := age_of(patient, now)) is None:
        yield Objection("age", "the model has age limits, and the age is unknown")
    elif rules.min_age is not None and age.completed < rules.min_age:
        yield Objection("age", f"the model is for ages from {rules.min_age}")
    elif rules.max_age is not None and age.completed > rules.max_age:
        yield Objection("age", f"the model is for ages up to {rules.max_age}")


class Conditions:
    def __init__(self, chart: Chart, identity: Identity, rules: Eligibility) -> None:
        self._identity, self._rules = identity, rules
        self._sent = chart.of_kind("Condition")
        self._standing = [
            condition
            for condition in self._sent
            if identity.owns(condition) != "other" and not is_void(condition)
        ]

    def objections(self) -> Iterator[Objection]:
        for name, texts in self._rules.exclude.items():
            found = self._matching(texts)
            if own := [c for c in found if self._identity.owns(c) == "own"]:
                yield _excluded(f"the record already lists {name}", own[0])
            elif found:
                yield _excluded(f"a diagnosis of {name} may be this patient's", found[0])
        for name, texts in self._rules.require.items():
            if not any(map(self._is_current, self._matching(texts))):
                yield Objection("required_condition", f"the record lists no current {name}")

    def cautions(self) -> Iterator[str]:
        """Say where the exclusions could not be checked."""
        if not (exclude := self._rules.exclude):
            return
        names = " or ".join(exclude)
        systems = {Pattern.parse(text).system for texts in exclude.values() for text in texts}
        uncoded = sum(
            systems.isdisjoint(code.system for code in codes(condition.content.get("code")))
            for condition in self._standing
        )
        if not self._sent:
            yield f"The EHR sent no conditions, so the patient is taken not to have {names}."
        if uncoded:
            yield f"Conditions with no code that could be checked for {names}: {uncoded}."
        if others := sum(self._identity.owns(condition) == "other" for condition in self._sent):
            yield f"Conditions of another patient, which were ignored: {others}."

    def _matching(self, texts: Sequence[str]) -> list[Resource]:
        concepts = Concepts(texts, self._rules.ignore_text)
        return [each for each in self._standing if concepts.cover(each.content.get("code"))]

    def _is_current(self, condition: Resource) -> bool:
        own = self._identity.owns(condition) == "own"
        return own and is_established(condition) and is_ongoing(condition)


def is_established(condition: Resource) -> bool:
    verified = _absent_or_among(condition.content.get("verificationStatus"), _ESTABLISHED)
    return verified and not is_modified(condition.content)


def is_ongoing(condition: Resource) -> bool:
    ended = any(key.startswith("abatement") for key in condition.content)
    return _absent_or_among(condition.content.get("clinicalStatus"), _ONGOING) and not ended


def _absent_or_among(status: Any, wanted: set[str]) -> bool:
    return not status or bool(statuses(status) & wanted)


def is_void(condition: Resource) -> bool:
    found = statuses(condition.content.get("verificationStatus"))
    return bool(found & _VOID) and not found & _ESTABLISHED


def _excluded(reason: str, condition: Resource) -> Objection:
    concept = condition.content.get("code")
    names = wordings(concept) or sorted(code.code for code in codes(concept))
    return Objection("excluded_condition", reason, shortened(names[0]), condition.reference)
