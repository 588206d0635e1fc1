"""From a study with features and a mapping to the one that trains on a cohort from charts."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from reticent.cohort.columns.features import completed
from reticent.cohort.history_file import history_beside
from reticent.errors import StudyError, listed, quoted
from reticent.schemas.features import Column, Feature, declared_type
from reticent.study.fhir import FhirMapping, Origin, check_mapping
from reticent.study.files import comment, open_mapping, read_toml
from reticent.study.schema import RedcapKeys, Study, explain, make_study
from reticent.study.visits import Visits
from reticent.tables.numbers import readings
from reticent.text import as_text, fold, fold_value, spreadsheet_text

FIXED_COLUMNS = ("id", "date", "status", "status_date")
ID, DATE, STATUS, STATUS_DATE = FIXED_COLUMNS

Settings = dict[str, Any]

_OF_ANOTHER_TABLE = {
    *("data", "sheet", "encoding", "decimal", "id", "drop", "target", "positive", "order", "merge"),
    *("follow_up", "start", "time_unit", "date_format", "competing", "horizon"),
    *RedcapKeys.model_fields,
}
_OF_ANOTHER_SAMPLE = ("prevalence", "sample_weight")
_KEPT_OF_VISITS = ("take", "labels", "censoring", "dating", "gap", "lag")
_SEAL = "# Unedited, this file is replaced with the table. Checksum: "
_INTRODUCTION = (
    "Train with: reticent train THIS-FILE --out models/NAME. The table's values were read by the "
    "[fhir] below, so after a change to it or to [features], run reticent charts cohort again."
)


@dataclass(frozen=True)
class CohortStudy:
    stated: Settings
    """As the user wrote it."""
    table: Path
    mapping: FhirMapping
    columns: list[Column]
    horizons: tuple[float, ...]
    """Empty if neither the user nor the study gave one."""

    @classmethod
    def open(cls, source: Path, table: Path, horizon: Any) -> "CohortStudy":
        """Refuse now what training would refuse after the export has been read."""
        mapping, stated = open_mapping(source), read_toml(source)
        _check(stated, mapping, source, table)
        given = (horizon, _section(stated, "visits").get("window"), stated.get("horizon"))
        horizon = next((each for each in given if each is not None), None)
        stated["features"] = stated.get("features") or {name: {} for name in mapping.features}
        names = list(_section(stated, "features"))
        settings = _settings(stated, mapping, table, 1.0 if horizon is None else horizon, names)
        study = make_study(settings | {"features": stated["features"]}, source.name)
        origins = {fold(name): origin for name, origin in mapping.features.items()}
        columns = [_column(name, study, origins.get(fold(name))) for name in study.features]
        assert study.visits
        classes = study.visits.labels if mapping.events else list(mapping.classes)
        check_mapping(mapping, columns, classes)
        return cls(stated, table, mapping, columns, study.horizons if horizon else ())

    def text(self, horizons: tuple[float, ...], empty: Collection[str], lag: float) -> str:
        """Return the study's TOML, without the ``empty`` features, which training would refuse."""
        columns = [column for column in self.columns if column.name not in empty]
        names = [column.name for column in columns]
        window = list(horizons) if len(horizons) > 1 else horizons[0]
        settings = _settings(self.stated, self.mapping, self.table, window, names)
        events = self.mapping.events
        followed_to_the_end = events and events.deaths_complete and not events.has_diagnoses
        if settings["visits"]["dating"] == "exact" and not followed_to_the_end:
            settings["visits"].setdefault("lag", lag)
        stated = {fold(name): keys for name, keys in self.stated["features"].items()}
        settings["features"] = {c.name: stated[fold(c.name)] | _typed(c) for c in columns}
        origins = _only(self.stated["fhir"]["features"], names)
        settings["fhir"] = self.stated["fhir"] | {"features": origins}
        body = "\n".join([*comment(_INTRODUCTION), "", tomli_w.dumps(settings)])
        return f"{_SEAL}{_checksum(body)}\n{body}"

    def lost_settings(self) -> Iterator[str]:
        """Those that change whom a model is for, and that a cohort from charts cannot have."""
        known = set(map(fold, (*FIXED_COLUMNS, *(column.name for column in self.columns))))
        yield from (key for key in _OF_ANOTHER_SAMPLE if key in self.stated)
        for key in ("include", "subgroups"):
            names = _entries(self.stated.get(key, ()))
            yield from (f"{key}.{name}" for name in names if fold(name) not in known)

    def destination(self) -> Path:
        """Beside the table, and never a file that a person wrote or edited."""
        places = [self.table.with_suffix(suffix) for suffix in (".toml", ".new.toml")]
        for place in places:
            if not place.exists() or _is_unedited(place):
                return place
        raise StudyError(
            f"{listed(place.name for place in places)} are both your own or were edited, so the "
            "study has nowhere to go. Move one of them, or give another --out."
        )


def _check(stated: Settings, mapping: FhirMapping, source: Path, table: Path) -> None:
    if table.suffix.lower() != ".csv" or table.name.lower().endswith(".history.csv"):
        raise StudyError(f"The table needs a name such as cohort.csv, not {quoted(table.name)}.")
    own = (source.parent / str(stated.get("data", ""))).resolve() == table.resolve()
    if own and table.exists() and not history_beside(table).exists():
        raise StudyError(f"{table.name} is the table of {source.name} itself. Give another --out.")
    for name in mapping.features:
        if fold(name) in FIXED_COLUMNS:
            why = f"the cohort has the columns {listed(FIXED_COLUMNS)} of its own"
        elif spreadsheet_text(name) != name:
            why = "a spreadsheet would take its name for a formula"
        else:
            continue
        raise StudyError(f"Rename the feature {quoted(name)} in {source.name}, since {why}.")


def _settings(
    stated: Settings, mapping: FhirMapping, table: Path, window: Any, features: Collection[str]
) -> Settings:
    """Keep what the user said of training, and replace what they said of another table."""
    gone = {*_OF_ANOTHER_TABLE, *_OF_ANOTHER_SAMPLE, "visits", "features", "fhir"}
    kept = {key: value for key, value in stated.items() if key not in gone}
    columns = [*FIXED_COLUMNS, *features]
    for key in kept.keys() & {"keep", "categorical", "subgroups", "include"}:
        kept[key] = _only(kept[key], columns)
    if "missing" in kept:
        codes = make_study({"missing": kept["missing"]})
        others = set(map(fold, codes.named_columns)) - set(map(fold, columns))
        kept["missing"] = [c for c in codes.missing if fold(c.rpartition("=")[0]) not in others]
    if refresh := _section(kept, "refresh"):
        kept["refresh"] = {k: v for k, v in refresh.items() if k not in ("time", "date_format")}
    visits = {
        "window": window,
        "time": DATE,
        "unit": "dates",
        "event": STATUS,
        "event_time": STATUS_DATE,
        "onset": ["event"],
        "competing": ["competing"],
        "other": ["last_contact"],
        # The day in the chart is what comes back as the outcome, and a stroke has no other.
        "dating": "exact",
        "history": history_beside(table).name,
        **_labels(stated, mapping),
        **{k: v for k, v in _section(stated, "visits").items() if k in _KEPT_OF_VISITS},
    }
    return {"data": table.name, "id": ID, **kept, "visits": visits}


def _labels(stated: Settings, mapping: FhirMapping) -> Settings:
    """The classes keep the names by which the study's words or thresholds know them."""
    names = list(mapping.classes or _section(stated, "threshold"))
    usual = set(Visits.model_fields["labels"].default)
    if len(names) != 2 or set(map(fold_value, names)) == usual:
        return {}
    positive = fold_value(as_text(stated.get("positive", "")))
    if positive in map(fold_value, names):
        return {"labels": sorted(names, key=lambda name: fold_value(name) == positive)}
    if mapping.events and "labels" not in _section(stated, "visits"):
        raise StudyError(
            f"The study names the classes {listed(names)}. Say which of them has the event, with "
            "positive at the top of the study."
        )
    return {}


def _column(name: str, study: Study, origin: Origin | None) -> Column:
    """Where the study does not type a feature, the values that its mapping can give do."""
    feature = completed(study.features[name], name, study)
    try:
        gaps = Column(name=name, type="categorical", missing=feature.missing)
        coded = origin.coded_values().values() if origin else ()
        values = {feature.recode.get(text, text) for text in coded if not gaps.means_missing(text)}
        measured = origin is None or origin.units or origin.is_age
        kind = declared_type(feature)
        if kind == "numeric" or (kind is None and (measured or all(map(readings, values)))):
            return Column.model_validate(dict(feature) | {"name": name, "type": "numeric"})
        categories = feature.categories or sorted(values | set(feature.recode.values()))
        escaped = {safe: text for text in categories if (safe := spreadsheet_text(text)) != text}
        typed = {"name": name, "type": "categorical", "categories": categories, "bounds": None}
        return Column.model_validate(dict(feature) | typed | {"recode": feature.recode | escaped})
    except ValidationError as error:
        raise StudyError(f"features.{name} is not valid. {explain(error)}.") from None


def _typed(column: Feature) -> Settings:
    keys = {"type", "categories", "recode"}
    return column.model_dump(mode="json", include=keys, exclude_defaults=True)


def _section(settings: Mapping[str, Any], key: str) -> Settings:
    return found if isinstance(found := settings.get(key), dict) else {}


def _entries(names: Any) -> list[str]:
    return list(map(as_text, names if isinstance(names, list | tuple | dict) else [names]))


def _only(named: Any, columns: Collection[str]) -> Any:
    known = set(map(fold, columns))
    names = [name for name in _entries(named) if fold(name) in known]
    return {name: named[name] for name in names} if isinstance(named, dict) else names


def _checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:16]


def _is_unedited(path: Path) -> bool:
    first, _, body = path.read_text(encoding="utf-8", errors="replace").partition("\n")
    return first == f"{_SEAL}{_checksum(body)}"
