"""Whether a study's ``[fhir]`` fits the cohort, before any training is spent on it."""

from collections.abc import Iterator, Sequence

from reticent.errors import StudyError, listed, quoted
from reticent.schemas.features import Column
from reticent.study.codes import Code
from reticent.study.fhir import FhirMapping, Origin, feature_value
from reticent.text import fold, fold_value


def check_mapping(mapping: FhirMapping, columns: Sequence[Column], classes: Sequence[str]) -> None:
    problems = list(_of_names(mapping, [column.name for column in columns], classes))
    if not problems:
        origins = mapping.origins(columns)
        problems += (
            f"features.{column.name}: {problem}"
            for column, origin in origins
            for problem in _of_feature(column, origin)
        )
        problems += _shared_codes(origins)
    if problems:
        raise StudyError(f"[fhir] does not fit the cohort. {'; '.join(problems)}.")


def _of_names(mapping: FhirMapping, names: Sequence[str], classes: Sequence[str]) -> Iterator[str]:
    known, mapped = set(map(fold, names)), set(map(fold, mapping.features))
    if unknown := [name for name in mapping.features if fold(name) not in known]:
        yield f"features: the model has no {listed(unknown)}"
    if unmapped := [name for name in names if fold(name) not in mapped]:
        yield f"features: map {listed(unmapped)} too, or train without"
    if len(mapped) < len(mapping.features):
        yield "features: one is mapped twice"
    if mapping.classes and set(map(fold_value, mapping.classes)) != set(map(fold_value, classes)):
        yield f"classes: give words for {listed(classes)}, and no others"


def _of_feature(column: Column, origin: Origin) -> Iterator[str]:
    if column.type == "categorical" and (origin.units or origin.is_age):
        yield "a categorical feature takes values, not units or an age"
    for key, value in origin.coded_values().items():
        try:
            feature_value(column, value)
        except ValueError as error:
            yield f"values must say what {quoted(key.code)} becomes ({error})"


def _shared_codes(origins: Sequence[tuple[Column, Origin]]) -> Iterator[str]:
    """One measurement as two features is a slip. One coded answer may fill several."""
    owners: dict[tuple[Code, frozenset[str]], str] = {}
    for column, origin in origins:
        for text in origin.codes if origin.units else ():
            owner = owners.setdefault((Code.parse(text), frozenset(origin.panels)), column.name)
            if owner != column.name:
                yield f"features: {listed([owner, column.name])} both have the code {quoted(text)}"
