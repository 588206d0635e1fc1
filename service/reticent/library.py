"""The public Python interface: inspect, train, save, load and predict."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

from reticent.advice import without_flags
from reticent.cohort.assembly import cohort_from_table, read_cohort
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.inputs.sources import read_source
from reticent.cohort.inputs.tables import Block
from reticent.cohort.inputs.visit_tables import repeated_ids
from reticent.cohort.inspection import examine
from reticent.errors import StudyError, listed
from reticent.model.explain.publication import equation_of
from reticent.model.export import as_frame, table_of
from reticent.model.parallel import score_table
from reticent.model.population import cutoffs_by_group, prevalence_of
from reticent.model.summary import as_html, as_plain_text
from reticent.model.trained import TrainedModel
from reticent.persistence.shadow import save_shadow
from reticent.persistence.storage import load_model, save_model
from reticent.persistence.versions import SHADOW_FOLDER, TABLE_FILE, remembered_table
from reticent.schemas.charts import ChartCohort
from reticent.schemas.frames import Patients, as_records, categorical_columns, index_of
from reticent.schemas.group_figures import GroupFigures
from reticent.schemas.inspection import Inspection
from reticent.schemas.models import CutoffsOfGroup, Prevalence, Recalibrated
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import Guarantee, Prediction
from reticent.schemas.publication import Equation
from reticent.schemas.thresholds import Threshold
from reticent.schemas.times import DateOrder
from reticent.schemas.validation import Figures, Sets, Zones
from reticent.study.files import open_study, overridden
from reticent.study.keywords import SiteSettings, StudySettings
from reticent.study.schema import make_study
from reticent.tables import Table, table_from_records
from reticent.text import as_text, counted
from reticent.training.parallel import Progress, Workers
from reticent.training.train import train_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

Data: TypeAlias = "str | os.PathLike[str] | Patients"


class Model:
    """A trained model. Get one from ``train`` or ``load``; do not construct it."""

    def __init__(
        self, trained: TrainedModel, table: Path | None = None, version: str | None = None
    ) -> None:
        self._trained, self._table, self._version = trained, table and table.absolute(), version
        self._whole, self._metadata = trained, trained.metadata

    def __repr__(self) -> str:
        features = counted(len(self.features), "feature")
        *others, last = self.classes
        return f"<Model {self.rule}: {', '.join(others)} or {last} from {features}>"

    def __str__(self) -> str:
        return as_plain_text(self._trained)

    def _repr_html_(self) -> str:
        return as_html(self._trained)

    @property
    def classes(self) -> tuple[str, ...]:
        """The cohort's labels: the negative and then the positive, or several in their order."""
        return self._metadata.classes

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the features."""
        return tuple(column.name for column in self._metadata.columns)

    @property
    def rule(self) -> str:
        """The name of the rule, such as ``blend``."""
        return self._metadata.rule.name

    @property
    def pairs(self) -> tuple[tuple[str, str], ...]:
        """Each pair's classifier and method."""
        return tuple((pair.classifier, pair.method) for pair in self._metadata.rule.pairs)

    @property
    def threshold(self) -> float | None:
        """The threshold that ``predict`` uses by default, or None if each class has its own."""
        return self._metadata.thresholds.common

    @property
    def thresholds(self) -> dict[str, float]:
        """The default threshold of each class."""
        return self._metadata.thresholds.by_class(self.classes)

    @property
    def horizons(self) -> tuple[float, ...]:
        """The years that the model can answer for, the default first. Empty if it has none."""
        return self._metadata.study.horizons

    def at(self, horizon: float) -> "Model":
        """The same model with another ``horizon`` as the default, for its figures too."""
        model = Model(self._whole.at(horizon), self._table, self._version)
        model._whole = self._whole
        return model

    @property
    def zones(self) -> Zones | None:
        """Cross-validated share and event rate of those ruled out, left open and ruled in."""
        return self._metadata.zones

    @property
    def sets(self) -> Sets | None:
        """With several classes, in place of ``zones``: how ``possible_classes`` fared."""
        return self._metadata.sets

    @property
    def prevalence(self) -> Prevalence | None:
        """The ``prevalence`` that the risks assume, with its ``basis`` and a ``statement``."""
        return prevalence_of(self._metadata)

    @property
    def groups(self) -> tuple[GroupFigures, ...]:
        """Cross-validated figures within each declared group, or else by age and sex."""
        return self._metadata.groups

    @property
    def group_cutoffs(self) -> tuple[CutoffsOfGroup, ...]:
        """The cut-offs of each declared group, if the study has a sensitivity or a specificity."""
        return cutoffs_by_group(self._metadata)

    @property
    def simulated(self) -> bool:
        """Whether the study says that its patients are simulated."""
        return self._metadata.study.simulated

    @property
    def validation(self) -> tuple[Figures, ...]:
        """Cross-validated share answered and accuracy, per threshold and predicted class."""
        return tuple(self._metadata.headline)

    @property
    def recalibration(self) -> Recalibrated | None:
        """If it was recalibrated on outcomes: the ``patients``, ``before`` and ``after``."""
        return self._metadata.recalibration

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What training found that users should know, each with a ``code`` and a ``message``."""
        return self._metadata.notices

    def predict(
        self,
        patients: Data,
        *,
        threshold: Threshold | None = None,
        horizon: float | None = None,
        history: bool = False,
        ids: Iterable[str | int] | None = None,
        details: bool = False,
        explain: bool = False,
        suggest: bool = False,
        words: bool = False,
        date_column: str | None = None,
        date_order: DateOrder | None = None,
        decimal: Literal[".", ","] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
        jobs: int | None = None,
    ) -> list[Prediction]:
        """Predict for each patient. An unknown field or a bad value raises ``PatientError``.

        - ``patients``: a table's path, a DataFrame, or mappings. An absent feature is missing.
        - ``threshold``: a number, or one by class in a mapping. ``horizon``: one of ``horizons``.
        - ``history``: the rows are dated visits, and each is predicted with the patient's earlier
          ones. Otherwise a mapping may hold its own ``as_of`` and ``history``, as in a request.
        - ``ids``: the patients' names, in place of the id column or their positions.
        - ``details``, ``explain``: add each pair's vote, and each feature's effect.
        - ``suggest``: add the missing features that are likeliest to settle an open case.
        - ``words``: add the sentences that the page shows.
        - ``date_column``: the column that dates the rows, if it is not ``as_of``.
        - ``date_order``: ``"dmy"``, ``"mdy"`` or ``"ymd"``, for a date such as 01/02/2024.
        - ``decimal``, ``sheet``, ``encoding``: how to read text or a file, where that is unclear.
        - ``jobs``: the cores to score a large table on, by default all, up to eight.

        >>> (answer,) = model.predict([{"age": 80, "mmse": 19}], threshold=0.8)
        >>> answer.predicted_class, answer.risk.probability > 0.8
        ('cMCI', True)
        """
        trained = self._trained if horizon is None else self._whole.at(horizon)
        reading = Reading(None, date_column, date_order, decimal, history)
        block = _read(trained, patients, reading, ids, sheet, encoding)
        made = trained.predict(
            block.values,
            block.ids,
            threshold,
            histories=block.histories,
            details=details,
            explain=explain,
            suggest=suggest,
            words=words,
            raw=score_table(trained, block, _checked(jobs)),
        )
        return list(made)

    def decide(
        self,
        patients: Data,
        *,
        threshold: Threshold | None = None,
        horizon: float | None = None,
        history: bool = False,
        suggest: bool = False,
        date_column: str | None = None,
        date_order: DateOrder | None = None,
        jobs: int | None = None,
    ) -> "DataFrame":
        """As ``predict``, but return a DataFrame with the columns of ``reticent predict``.

        ``patients``, ``threshold``, ``horizon``, ``history``, ``suggest``, ``date_column``,
        ``date_order`` and ``jobs`` are as there. It keeps the index of a DataFrame. A Series is one
        patient, whose index is its name.

        >>> model.decide([{"age": 80, "mmse": 19}], threshold=0.8)["predicted_class"].tolist()
        ['cMCI']
        """
        trained = self._trained if horizon is None else self._whole.at(horizon)
        block = _read(trained, patients, Reading(None, date_column, date_order, history=history))
        raw = score_table(trained, block, _checked(jobs))
        made = trained.predict(
            block.values, block.ids, threshold, histories=block.histories, suggest=suggest, raw=raw
        )
        table = table_of(made, self._metadata, block.as_of, suggest=suggest)
        return as_frame(table, index_of(patients))

    def recalibrate(
        self,
        data: Data,
        /,
        *,
        ignore_include: str | Iterable[str] = (),
        **settings: Unpack[SiteSettings],
    ) -> "Model":
        """Return a model with the same classifiers, whose risks and thresholds fit a site.

        ``data``, ``ignore_include`` and ``settings`` give its patients, as for ``validate``.
        If they have outcomes, ``prevalence`` and ``sample_weight`` weight them as in ``train``. If
        they have none, the risks are shifted until their mean is the ``prevalence``. That
        validates nothing, so ``recalibration`` and the other figures stay as they were.

        >>> model.recalibrate("site.csv").recalibration.patients
        200
        """
        from reticent.evaluation.recalibration import recalibrate
        from reticent.evaluation.site_prevalence import shift_to_prevalence
        from reticent.evaluation.unlabelled import read_unlabelled

        flags = site_settings("recalibrate", settings, SiteSettings)
        whole, source, ignored = self._whole, as_source(data), as_names(ignore_include)
        if site := read_unlabelled(whole, source, flags, ignored):
            return Model(shift_to_prevalence(whole, site, self._version), self._table)
        trained = recalibrate(whole, source, flags, ignore_include=ignored, version=self._version)
        return Model(trained, self._table)

    def equation(self, classifier: str | None = None) -> Equation:
        """A logistic regression to publish, whose ``classifier`` is ridge, lasso or lr.

        It prints as a formula. Its ``terms`` hold the odds ratios, and its ``comparisons`` what it
        loses against this model. Either can be given to ``pandas.DataFrame``.

        >>> [(term.feature, term.odds_ratio > 1) for term in model.equation().terms]
        [('age', True), ('mmse', False)]
        """
        return equation_of(self._metadata, classifier)

    def effects(self) -> "DataFrame":
        """The risk of a typical patient as each feature changes, the largest effect first.

        With several classes, ``risk`` is the chance of the class in a last column, ``of_class``.
        """
        import pandas as pd

        found = self._trained.effects
        frame = pd.DataFrame(
            {"feature": each.feature, **asdict(point), "of_class": each.of_class}
            for each in found
            for point in each.points
        ).rename(columns={"risk": found[0].scale})
        return frame if found[0].of_class else frame.drop(columns="of_class")

    def plot_effects(self) -> "Figure":
        """Draw the ``effects`` of the first 24 features in a Matplotlib figure."""
        from reticent.evaluation.effects_plot import draw_effects

        return draw_effects(self._trained)

    def guarantee(self, threshold: Threshold | None = None) -> Guarantee | None:
        """What the ``certified`` rule proves at a ``threshold``; None under any other rule."""
        return self._trained.guarantee(self._trained.thresholds(threshold))

    def save(self, folder: str | os.PathLike[str], *, shadow: bool = False) -> Path:
        """Publish a new version in ``folder``, such as ``models/mci``, and return its path.

        Every horizon is saved, with the default that training gave. A ``shadow`` is not served: it
        scores live traffic unseen until ``reticent shadow promote`` publishes it.
        """
        saved = (save_shadow if shadow else save_model)(self._whole, Path(folder), self._table)
        place = Path(folder, SHADOW_FOLDER) if shadow else Path(folder)
        if self._metadata.study.data is None:  # or a refresh would read another model's cohort
            (place / TABLE_FILE).unlink(missing_ok=True)
        return place / saved.version


def train(
    data: Data,
    /,
    *,
    jobs: int | None = None,
    progress: Progress | None = None,
    **settings: Unpack[StudySettings],
) -> Model:
    """Train and validate a model.

    - ``data``: a table's path, a study file's path, a pandas DataFrame or a list of mappings.
    - ``jobs``: the processes to fit in, by default one for each CPU.
    - ``progress``: called with the number of fits done and the number in all.
    - ``settings``: the keys of a study file, which override the file's. ``prevalence`` or
      ``sample_weight`` says whom the cohort stands for, and ``subgroups`` must each be served well.

    >>> reticent.train("cohort.csv", target="outcome", id="id", rule="ridge:platt", jobs=1)
    <Model custom: sMCI or cMCI from 2 features>
    """
    workers = as_workers(jobs, progress)
    if isinstance(data, str | os.PathLike):
        study = open_study(data, settings)
        cohort = read_cohort(study)
    else:
        study = make_study(overridden({}, settings))
        cohort = cohort_from_table(as_table(data), study)
    return Model(train_model(cohort, study, workers), study.data)


def inspect(data: Data, /, **settings: Unpack[StudySettings]) -> Inspection:
    """Say what training would make of a table, and everything that is or may be wrong with it.

    ``data`` and ``settings`` are as for ``train``. A fault in the table is a finding, not an error.

    >>> [c.role for c in reticent.inspect("cohort.csv", target="outcome", id="id").columns]
    ['id', 'feature', 'feature', 'outcome']
    """
    if isinstance(data, str | os.PathLike):
        return examine(open_study(data, settings))[0]
    return examine(make_study(overridden({}, settings)), lambda: as_table(data))[0]


def cohort_from_charts(
    study: str | os.PathLike[str],
    export: str | os.PathLike[str],
    /,
    *,
    out: str | os.PathLike[str],
    horizon: float | Sequence[float] | None = None,
    jobs: int | None = None,
) -> ChartCohort:
    """Write a table of visits from charts, with its history and a study that ``train`` takes.

    - ``study``: a study file with ``[features]`` and ``[fhir]``.
    - ``export``: a folder of FHIR Bulk Data files. ``out``: the table, such as ``cohort.csv``.
    - ``horizon``: in years. By default the study's, or else one that suits the follow-up.
    - ``jobs``: the processes to read in, by default one for each CPU.

    >>> made = reticent.cohort_from_charts("mapping.toml", "export", out="visits.csv", jobs=1)
    >>> made.study.name, made.rows > made.patients
    ('visits.toml', True)
    """
    from reticent.ehr.bulk.cohort import write_cohort

    return write_cohort(Path(study), Path(export), Path(out), horizon, as_workers(jobs, None).jobs)


def load(path: str | os.PathLike[str]) -> Model:
    """Load and check a model's current version, or the one version that ``path`` names.

    >>> reticent.load("models/example").features
    ('age', 'mmse')
    """
    folder = Path(path)
    saved = load_model(folder)
    table = remembered_table(folder) or remembered_table(folder.parent)
    trained_on = saved.model.metadata.study.data
    same = table and trained_on and table.name == trained_on.name
    return Model(saved.model, table if same else None, saved.version)


def _read(
    trained: TrainedModel,
    patients: Data,
    reading: Reading,
    ids: Iterable[str | int] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Block:
    names = None if ids is None else [as_text(identifier) for identifier in ids]
    block, notices = read_source(trained.inputs, patients, names, reading, sheet, encoding)
    if trained.metadata.history and block.histories is None:
        notices += repeated_ids(block.ids)
    for notice in notices:
        if notice.severity != "note":
            warnings.warn(without_flags(notice.message, ["history", "date"]), stacklevel=3)
    return block


def as_workers(
    jobs: int | None, progress: Progress | None, scheduler: str | None = None
) -> Workers:
    return Workers(_checked(jobs), progress, scheduler)


def _checked(jobs: int | None) -> int | None:
    if jobs is not None and jobs < 1:
        raise StudyError("jobs must be at least 1.")
    return jobs


def as_table(data: Patients) -> Table:
    return table_from_records(as_records(data), categorical_columns(data))


def as_source(data: Data) -> Path | Table:
    return Path(data) if isinstance(data, str | os.PathLike) else as_table(data)


def as_names(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def site_settings(function: str, settings: Mapping[str, Any], kind: type) -> dict[str, Any]:
    """Return the settings that were given, and refuse any that ``kind`` does not declare."""
    known = kind.__annotations__
    if unknown := [name for name in settings if name not in known]:
        raise StudyError(
            f"{function} has no setting {listed(unknown)}. It has {listed(known, 30)}."
        )
    flags = {name: value for name, value in settings.items() if value is not None}
    for name in ("missing", "keep"):
        if isinstance(flags.get(name), str | int | float):
            flags[name] = [flags[name]]
    return flags
