"""Whether the model is for this patient at all. Where that is in doubt, it is not."""

from collections.abc import Iterator, Sequence

from reticent.ehr.fhir.features.clock import Clock, Known
from reticent.ehr.fhir.features.demographics import Person
from reticent.ehr.fhir.features.entries import Entry, Rule
from reticent.ehr.fhir.features.findings import Ground, Objection
from reticent.ehr.fhir.features.presence import Lists, any_known
from reticent.ehr.fhir.resources.bundles import Resource
from reticent.ehr.fhir.resources.concepts import Concepts
from reticent.ehr.fhir.resources.elements import codes, is_modified, parts, read_date, wordings
from reticent.errors import shortened
from reticent.study.codes import Pattern
from reticent.study.fhir import Eligibility, FhirMapping

_TOO_VAGUE = "has no date, or too vague a one"


def of_patient(person: Person, rules: Eligibility, clock: Clock) -> Iterator[Objection]:
    content = person.resource.content
    if (died := _has_died(person.resource, clock)) == "yes":
        yield Objection("deceased", "the patient is recorded as deceased")
        return
    if died == "perhaps":
        yield Objection("eligibility_unknown", f"the patient's death {_TOO_VAGUE}")
    replaced = any(link.get("type") == "replaced-by" for link in parts(content.get("link")))
    if not clock.is_past and (replaced or content.get("active") is False):
        yield Objection("inactive_record", "this patient record is inactive or was replaced")
    if is_modified(content):
        reason = "this patient record has a modifier extension, or rules of its own"
        yield Objection("inactive_record", reason)
    if rules.min_age is None and rules.max_age is None:
        return
    if not person.is_born(clock):
        yield Objection("age", "the model has age limits, and the age is unknown")
    elif rules.min_age is not None and person.completed_years(clock) < rules.min_age:
        yield Objection("age", f"the model is for ages from {rules.min_age}")
    elif rules.max_age is not None and person.completed_years(clock) > rules.max_age:
        yield Objection("age", f"the model is for ages up to {rules.max_age}")


def _has_died(patient: Resource, clock: Clock) -> Known:
    content = patient.content
    died = content.get("deceasedDateTime") or content.get("_deceasedDateTime")
    if died or content.get("deceasedBoolean") not in (None, False, "false"):
        return clock.knows(read_date(died))
    return "no"


class Conditions:
    def __init__(self, lists: Lists, mapping: FhirMapping) -> None:
        self._rules, self._rule = mapping.eligibility, Rule.of(mapping)
        is_needed = self._rules.exclude or self._rules.require
        self._sent = lists.entries("conditions") if is_needed else []
        self._standing = [c for c in self._sent if c.whose != "other" and not c.is_void]
        self._excluding = {name: self._matching(t) for name, t in self._rules.exclude.items()}
        self._required = {name: self._matching(t) for name, t in self._rules.require.items()}

    def exclusions(self, clock: Clock) -> Iterator[Objection]:
        for name, conditions in self._excluding.items():
            found = _known(conditions, clock, "yes")
            if own := [condition for condition in found if condition.whose == "own"]:
                yield _objection("excluded_condition", f"the record already lists {name}", own[0])
            elif found:
                reason = f"a diagnosis of {name} may be this patient's"
                yield _objection("excluded_condition", reason, found[0])
            elif undated := _known(conditions, clock, "perhaps"):
                yield _undated(name, undated[0])

    def requirements(self, clock: Clock) -> Iterator[Objection]:
        for name, conditions in self._required.items():
            if any(self._is_current(c, clock) for c in _known(conditions, clock, "yes")):
                continue
            undated = _known(conditions, clock, "perhaps")
            if current := [c for c in undated if self._is_current(c, clock)]:
                yield _undated(name, current[0])
            else:
                yield Objection("required_condition", f"the record lists no current {name}")

    def cautions(self, clock: Clock) -> Iterator[str]:
        """Say where the exclusions could not be checked."""
        if not (exclude := self._rules.exclude):
            return
        names = " or ".join(exclude)
        systems = {Pattern.parse(text).system for texts in exclude.values() for text in texts}
        uncoded = sum(
            systems.isdisjoint(code.system for code in codes(condition.content.get("code")))
            for condition in _known(self._standing, clock, "yes", "perhaps")
        )
        if not any_known(self._sent, clock):
            sent = (
                "No conditions had been recorded" if clock.is_past else "The EHR sent no conditions"
            )
            yield f"{sent}, so the patient is taken not to have {names}."
        if uncoded:
            yield f"Conditions with no code that could be checked for {names}: {uncoded}."
        if others := sum(each.whose == "other" for each in _known(self._sent, clock, "yes")):
            yield f"Conditions of another patient, which were ignored: {others}."

    def _matching(self, texts: Sequence[str]) -> list[Entry]:
        concepts = Concepts(texts, self._rules.ignore_text)
        return [each for each in self._standing if concepts.cover(each.content.get("code"))]

    def _is_current(self, condition: Entry, clock: Clock) -> bool:
        return condition.standing(clock, self._rule) == "counts"


def _known(conditions: Sequence[Entry], clock: Clock, *wanted: Known) -> list[Entry]:
    return [condition for condition in conditions if clock.knows(condition.recorded) in wanted]


def _undated(name: str, condition: Entry) -> Objection:
    return _objection("eligibility_unknown", f"a diagnosis of {name} {_TOO_VAGUE}", condition)


def _objection(ground: Ground, reason: str, condition: Entry) -> Objection:
    concept = condition.content.get("code")
    names = wordings(concept) or sorted(code.code for code in codes(concept))
    return Objection(ground, reason, shortened(names[0]), condition.reference)
