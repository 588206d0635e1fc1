"""Clinical codes as a study writes them: ``system|code``, and patterns that cover many."""

from functools import lru_cache
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator

from reticent.errors import listed, quoted
from reticent.schemas.features import Texts

TEXT = "text"
"""In place of a system: the words of a Condition, whatever its codes."""

_ICD = "http://hl7.org/fhir/sid/icd-"
_SNOMED = "http://snomed.info/sct"
_SYSTEMS = {
    "loinc": ("http://loinc.org", "2.16.840.1.113883.6.1"),
    "snomed": (_SNOMED, "2.16.840.1.113883.6.96"),
    "icd10": (_ICD + "10", "2.16.840.1.113883.6.3"),
    "icd10cm": (_ICD + "10-cm", "2.16.840.1.113883.6.90"),
    "rxnorm": ("http://www.nlm.nih.gov/research/umls/rxnorm", "2.16.840.1.113883.6.88"),
    "atc": ("http://www.whocc.no/atc", "2.16.840.1.113883.6.73"),
    "cpt": ("http://www.ama-assn.org/go/cpt", "2.16.840.1.113883.6.12"),
    "icd9cm": (_ICD + "9-cm", "2.16.840.1.113883.6.103"),
}
_URLS = {alias: url for name, (url, oid) in _SYSTEMS.items() for alias in (name, f"urn:oid:{oid}")}


class Code(NamedTuple):
    system: str
    code: str

    @classmethod
    def of(cls, system: str, code: str) -> Self:
        """Name a well-known system by its URL, even if it came as an OID."""
        return cls(_URLS.get(system, system), code)

    @classmethod
    @lru_cache(maxsize=4096)
    def parse(cls, text: str) -> Self:
        system, _, code = (part.strip() for part in text.partition("|"))
        if not code or " " in system or not (":" in system or system in _SYSTEMS):
            raise ValueError(
                f"{quoted(text)} is not system|code, where the system is a URI or one of "
                f"{listed(_SYSTEMS)}"
            )
        return cls.of(system, code)


_NULL_FLAVORS = ("UNK", "ASKU", "NASK", "NAV", "NAVU", "NI", "NA")
_ABSENT_REASONS = (
    *("unknown", "asked-unknown", "temp-unknown", "not-asked", "asked-declined"),
    *("not-applicable", "not-performed"),
)
_HL7 = "http://terminology.hl7.org/CodeSystem/"
_UNKNOWN = {
    _HL7 + "v3-NullFlavor": _NULL_FLAVORS,
    "http://hl7.org/fhir/v3/NullFlavor": _NULL_FLAVORS,
    "urn:oid:2.16.840.1.113883.5.1008": _NULL_FLAVORS,
    _HL7 + "v2-0532": _NULL_FLAVORS,
    _HL7 + "data-absent-reason": _ABSENT_REASONS,
    "http://hl7.org/fhir/data-absent-reason": _ABSENT_REASONS,
    "snomed": (
        "261665006",  # Unknown
        "266927001",  # Tobacco smoking consumption unknown
        "1631000175102",  # Patient not asked
        "1220561009",  # Not recorded
        "443390004",  # Declined
        "385432009",  # Not applicable
    ),
    "loinc": (
        "LA4489-6",  # Unknown
        "LA18980-5",  # Unknown if ever smoked
        "LA12688-0",  # Don't know
        "LA4389-8",  # Refused
        "LA30122-8",  # I choose not to answer this question
        "LA4720-4",  # Not applicable
    ),
}
UNKNOWN = frozenset(Code.of(system, code) for system, found in _UNKNOWN.items() for code in found)
"""The coded values which say that there is no answer. One that was masked does exist."""
NO_ANSWER = frozenset(_NULL_FLAVORS + _ABSENT_REASONS)
"""HL7's, as an extension gives them, without a system."""


class Pattern(NamedTuple):
    """One code, or with ``last`` every code whose beginning lies from ``first`` to ``last``."""

    system: str
    first: str
    last: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        system, _, words = (part.strip() for part in text.partition("|"))
        if system == TEXT and words:
            return cls(TEXT, words)
        system, code = Code.parse(text)
        first, is_range, last = code.removesuffix("*").partition("..")
        if not is_range and first == code and "*" not in code:
            return cls(system, code)
        if system == _SNOMED:
            raise ValueError(f"{quoted(text)}: SNOMED CT codes share no prefixes, so list each")
        last = last if is_range else first
        low, high = _spelt(system, first), _spelt(system, last)
        if not low or "*" in low + high or len(low) != len(high) or low > high:
            raise ValueError(
                f"{quoted(text)} is neither a prefix such as G30* nor a rising range with ends "
                "of one length, such as F00..F03"
            )
        return cls(system, first, last)

    def covers(self, code: Code) -> bool:
        if code.system != self.system:
            return False
        found, low = _spelt(self.system, code.code), _spelt(self.system, self.first)
        if self.last is None:
            return found == low
        return len(found) >= len(low) and low <= found[: len(low)] <= _spelt(self.system, self.last)


def _spelt(system: str, code: str) -> str:
    """Many systems send ICD codes without the dot."""
    return code.replace(".", "").upper() if system.startswith(_ICD) else code


def _single_codes(texts: tuple[str, ...]) -> tuple[str, ...]:
    for text in texts:
        if Code.parse(text).code.endswith("*"):
            raise ValueError(f"{quoted(text)}: a feature needs exact codes")
    return texts


def _patterns(texts: tuple[str, ...]) -> tuple[str, ...]:
    if not [Pattern.parse(text) for text in texts]:
        raise ValueError("list at least one code")
    return texts


Codes = Annotated[Texts, AfterValidator(_single_codes)]
Patterns = Annotated[Texts, AfterValidator(_patterns)]
