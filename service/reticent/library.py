"""The public Python interface: inspect, train, save, load and predict."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from reticent.cohort.assembly import cohort_from_table, read_cohort
from reticent.cohort.inspection import inspect_study
from reticent.errors import DataError, StudyError
from reticent.evaluation.arguments import as_names, as_source, as_table, table_settings
from reticent.model.explain.equations import equation_of
from reticent.model.export import as_frame
from reticent.model.summary import as_html, as_plain_text
from reticent.model.trained import TrainedModel
from reticent.persistence.shadow import save_shadow
from reticent.persistence.storage import load_model, save_model
from reticent.persistence.versions import SHADOW_FOLDER, TABLE_FILE, remembered_table
from reticent.schemas.frames import as_records, index_of
from reticent.schemas.models import Recalibrated
from reticent.schemas.notices import Notice
from reticent.schemas.predictions import Guarantee, Prediction
from reticent.schemas.publication import Equation
from reticent.schemas.tables import Inspection
from reticent.schemas.thresholds import Threshold
from reticent.schemas.validation import Figures, Zones
from reticent.study.files import open_study, overridden
from reticent.study.schema import make_study
from reticent.tables import read_table
from reticent.text import as_text, counted
from reticent.training.parallel import Progress, Workers
from reticent.training.train import train_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

__all__ = ["Inspection", "Model", "Prediction", "inspect", "load", "train"]


class Model:
    """A trained model. Get one from ``train`` or ``load``; do not construct it."""

    def __init__(
        self, trained: TrainedModel, table: Path | None = None, version: str | None = None
    ) -> None:
        self._trained, self._table, self._version = trained, table and table.absolute(), version
        self._whole, self._metadata = trained, trained.metadata

    def __repr__(self) -> str:
        features = counted(len(self.features), "feature")
        return f"<Model {self.rule}: {' or '.join(self.classes)} from {features}>"

    def __str__(self) -> str:
        return as_plain_text(self._trained)

    def _repr_html_(self) -> str:
        return as_html(self._trained)

    @property
    def classes(self) -> tuple[str, str]:
        """The cohort's labels: the negative, then the positive."""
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
        """The same model with another of its horizons as the default, for its figures too."""
        model = Model(self._whole.at(horizon), self._table, self._version)
        model._whole = self._whole
        return model

    @property
    def zones(self) -> Zones | None:
        """Cross-validated share and event rate of those ruled out, left open and ruled in."""
        return self._metadata.zones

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
        """If it was recalibrated: the ``patients``, and the figures ``before`` and ``after``."""
        return self._metadata.recalibration

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What training found that users should know, each with a ``code`` and a ``message``."""
        return self._metadata.notices

    def predict(
        self,
        patients: Any,
        *,
        threshold: Threshold | None = None,
        horizon: float | None = None,
        ids: Iterable[str | int] | None = None,
        details: bool = False,
        explain: bool = False,
        suggest: bool = False,
        words: bool = False,
        decimal: Literal[".", ","] | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> list[Prediction]:
        """Predict for a table's path, a pandas DataFrame, or mappings of feature name to value.

        Cells are read as ``reticent predict`` reads them. In a DataFrame or a mapping, an absent
        feature is missing, and an unknown field or an unacceptable value raises ``PatientError``.
        ``threshold`` is a number, or a mapping of class to number. With ``suggest``, an unanswered
        patient gets the missing features that are likeliest to settle the case. With ``words``,
        each prediction has the sentences that the page shows. ``decimal`` states the decimal mark
        of text such as "1,450", where the model cannot tell. ``horizon`` is one of ``horizons``.
        ``sheet`` and ``encoding`` say how to read a file, where that is unclear.
        """
        trained = self._trained if horizon is None else self._whole.at(horizon)
        reader = trained.inputs.tables
        if isinstance(patients, str | os.PathLike):
            table = read_table(Path(patients), reader.names, sheet, encoding)
            found = reader.read(lambda: [table], decimal=decimal)
            for notice in found.notices:
                if notice.severity != "note":
                    warnings.warn(notice.message, stacklevel=2)
            ((texts, values),) = found.blocks()
        else:
            texts, values = reader.read_records(as_records(patients), decimal)
        texts = texts if ids is None else [as_text(identifier) for identifier in ids]
        if len(texts) != len(values):
            raise DataError(f"There are {len(texts)} ids for {len(values)} patients.")
        return trained.predict(
            values, texts, threshold, details=details, explain=explain, suggest=suggest, words=words
        )

    def decide(
        self,
        patients: Any,
        *,
        threshold: Threshold | None = None,
        horizon: float | None = None,
        suggest: bool = False,
    ) -> "DataFrame":
        """As ``predict``, but return a DataFrame with the columns of ``reticent predict``.

        It keeps the index of a DataFrame. A Series is one patient, whose index is its name.
        """
        made = self.predict(patients, threshold=threshold, horizon=horizon, suggest=suggest)
        return as_frame(made, self._metadata.study, index_of(patients), suggest=suggest)

    def recalibrate(
        self, data: Any, /, *, ignore_include: str | Iterable[str] = (), **settings: Any
    ) -> "Model":
        """Return a model with the same classifiers, whose risks and thresholds fit a site.

        The arguments say how to read that site's patients, as for ``validate``.
        """
        from reticent.evaluation.recalibration import recalibrate

        flags, ignored = table_settings("recalibrate", settings), as_names(ignore_include)
        trained = recalibrate(
            self._whole, as_source(data), flags, ignore_include=ignored, version=self._version
        )
        return Model(trained, self._table)

    def equation(self, classifier: str | None = None) -> Equation:
        """A logistic regression of the cohort, to publish: ``ridge``, ``lasso`` or ``lr``.

        It prints as a formula. Its ``terms`` hold the odds ratios, and its ``comparisons`` what it
        loses against this model. Either can be given to ``pandas.DataFrame``.
        """
        return equation_of(self._metadata, classifier)

    def effects(self) -> "DataFrame":
        """The risk of a typical patient as each feature changes, the largest effect first."""
        import pandas as pd

        found = self._trained.effects
        rows = [{"feature": each.feature, **asdict(p)} for each in found for p in each.points]
        return pd.DataFrame(rows).rename(columns={"risk": found[0].scale})

    def plot_effects(self) -> "Figure":
        """Draw the largest 24 of the ``effects`` in a Matplotlib figure."""
        from reticent.evaluation.effects_plot import draw_effects

        return draw_effects(self._trained)

    def guarantee(self, threshold: Threshold | None = None) -> Guarantee | None:
        """What the ``certified`` rule proves at a threshold; None under any other rule."""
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
    data: Any, /, *, jobs: int | None = None, progress: Progress | None = None, **settings: Any
) -> Model:
    """Train on a table's path, a study file's path, a pandas DataFrame or a list of mappings.

    ``settings`` are the keys of a study file, such as ``target``, ``id`` and ``rule``, and override
    the file's. ``progress`` is called with the number of fits done and the number in all.
    """
    if jobs is not None and jobs < 1:
        raise StudyError("jobs must be at least 1.")
    if isinstance(data, str | os.PathLike):
        study = open_study(data, settings)
        cohort = read_cohort(study)
    else:
        study = make_study(overridden({}, settings))
        cohort = cohort_from_table(as_table(data), study)
    return Model(train_model(cohort, study, Workers(jobs, progress)), study.data)


def inspect(data: Any, /, **settings: Any) -> Inspection:
    """Say what training would make of a table, and everything that is or may be wrong with it.

    ``data`` and ``settings`` are as for ``train``. A fault in the table is a finding, not an error.
    """
    if isinstance(data, str | os.PathLike):
        return inspect_study(open_study(data, settings))
    return inspect_study(make_study(overridden({}, settings)), lambda: as_table(data))


def load(path: str | os.PathLike[str]) -> Model:
    """Load and check a model's current version, or the one version that ``path`` names."""
    folder = Path(path)
    saved = load_model(folder)
    table, own = (
        remembered_table(folder) or remembered_table(folder.parent),
        saved.model.metadata.study.data,
    )
    same = table and own and table.name == own.name
    return Model(saved.model, table if same else None, saved.version)
