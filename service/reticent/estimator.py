"""Reticent as a scikit-learn classifier."""

import os
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from reticent.arrays import Floats
from reticent.cohort.assembly import cohort_despite_doubts
from reticent.cohort.inputs.key_columns import Reading
from reticent.cohort.labelling.classes import LEAST_PATIENTS_PER_CLASS
from reticent.errors import DataError, StudyError, listed
from reticent.library import Model, as_table
from reticent.metrics.survival import CENSORED, COMPETING, EVENT, FollowUp, concordance
from reticent.model.rules import parse_rule
from reticent.schemas.features import UNSEEN, Column
from reticent.schemas.frames import as_records
from reticent.schemas.thresholds import Threshold
from reticent.study.durations import PER_YEAR
from reticent.study.keywords import EstimatorSettings
from reticent.study.schema import Study, make_study
from reticent.text import as_text, fold, fold_value
from reticent.training.parallel import Workers
from reticent.training.train import train_model

_SETTINGS = tuple(EstimatorSettings.__annotations__)
_OF_TWO_CLASSES = ("positive", "specificity", "prevalence", "follow_up")
_LEAST_TO_FIT = 3  # of each class, so that a fit without two folds has them all


def _gives_risks(classifier: "ReticentClassifier") -> bool:
    try:
        rule = parse_rule(classifier.get_params(deep=False)["rule"] or "blend")
    except (StudyError, TypeError):  # for fit to report
        return True
    return bool(rule.risk_pairs)


def _takes_several(classifier: "ReticentClassifier") -> bool:
    params = classifier.get_params(deep=False)
    try:
        rule = parse_rule(params["rule"] or "blend")
    except (StudyError, TypeError):  # for fit to report
        return True
    several = rule.policy.for_several(None, ordered=False) is not None
    return several and all(params[name] is None for name in _OF_TWO_CLASSES)


class ReticentClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of 2 to 20 classes, which can also decline to answer.

    Its ``settings`` are the keys of a study, and ``jobs``. None stands for a key's default, and
    ``jobs`` is 1 by default. Once it is fitted, ``model_`` is its ``Model``.

    >>> X, y = cohort[["age", "mmse"]], cohort["outcome"]
    >>> reticent.ReticentClassifier(rule="ridge:platt").fit(X, y).predict_proba(X).shape
    (200, 2)
    """

    def __init__(self, **settings: Unpack[EstimatorSettings]) -> None:
        if unknown := settings.keys() - set(_SETTINGS):
            raise TypeError(f"ReticentClassifier has no parameter {min(unknown)!r}.")
        for name in _SETTINGS:  # the key score would hide scikit-learn's method of that name
            setattr(self, "_score" if name == "score" else name, settings.get(name))

    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in _SETTINGS),
        ]
    )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As for any scikit-learn estimator."""
        return {**super().get_params(deep), "score": self._score}

    def set_params(self, **params: Any) -> Self:
        """As for any scikit-learn estimator."""
        self._score: Any = params.pop("score", self._score)
        super().set_params(**params)
        return self

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train on ``X``, a DataFrame or an array, and ``y``. ``groups`` names each row's patient.

        With ``follow_up``, that column of ``X`` holds the times and ``y`` the statuses. Or ``y`` is
        scikit-survival's array of both. Either takes a ``horizon``.

        ``sample_weight`` says how many of the population each row stands for. Only the weights'
        ratios count, and a row whose weight is 0 is left out.
        """
        frame = self._frame(X, reset=True)
        if y is None:
            raise ValueError(
                "ReticentClassifier requires y to be passed, but the target y is None."
            )
        given = {k: v for k, v in self.get_params(deep=False).items() if v is not None}
        if _is_survival(y):
            check_consistent_length(frame, y)
            y, times = _statuses_and_times(y)
            given |= _survival_settings(given, y, times, frame)
            frame = frame.assign(**{given["follow_up"]: times.to_numpy()})
        labels, jobs = column_or_1d(_in_numpy_type(y), warn=True), given.pop("jobs", 1)
        check_consistent_length(frame, labels, groups)
        _check_labels(labels, several="follow_up" in given or _takes_several(self))
        weights = None if sample_weight is None else _checked_weights(sample_weight, labels)
        if given.get("merge"):  # or a score would count each merged row as a miss
            raise ValueError("Merge the classes in y itself, and leave out merge.")
        named = getattr(y, "name", None)
        target = given.get("target") or (named if isinstance(named, str) else None)
        if target and fold(target) in map(fold, frame.columns):
            raise ValueError(f"X holds the outcome, in column {target!r}. Drop that column.")
        target = target or _free_name("outcome", frame)
        added = {target: labels}
        if groups is not None:
            if "id" in given:
                raise ValueError("Name the patients either by groups or by id, not by both.")
            given["id"] = _free_name("patient", frame)
            added[given["id"]] = column_or_1d(groups)
        if weights is not None:
            if "sample_weight" in given:
                raise ValueError("Give sample_weight either to fit or as a column, not as both.")
            given["sample_weight"] = _free_name("sample_weight", frame)
            added[given["sample_weight"]] = weights
        study = make_study(given | {"target": target})
        table = as_table(frame.assign(**added))
        cohort = cohort_despite_doubts(table, study, _LEAST_TO_FIT)
        self._trained = train_model(cohort, study, Workers(jobs))
        self._rarest = min(cohort.class_patients.values())
        spelt = {fold_value(as_text(label)): label for label in np.unique(labels).tolist()}
        classes = [spelt.get(fold_value(name), name) for name in cohort.classes]
        typed = all(fold_value(name) in spelt for name in cohort.classes)
        self._labels = np.array(classes, dtype=labels.dtype if typed else object)
        self._order = np.argsort(self._labels) if typed else np.arange(len(classes))
        self.classes_ = self._labels[self._order]
        return self

    @property
    def model_(self) -> Model:
        """The fitted model. As for ``train``, each class must have had 10 patients."""
        check_is_fitted(self)
        if self._rarest < LEAST_PATIENTS_PER_CLASS:
            raise _TooSmallError(
                f"One class had {self._rarest} patients. That is enough for predict, but a model "
                f"that decides or is saved needs {LEAST_PATIENTS_PER_CLASS} of each."
            )
        return Model(self._trained)

    def predict(self, X: Any) -> Any:
        """The likeliest class of every row of ``X``, however unsure. Only ``decide`` declines."""
        if _gives_risks(self):
            likeliest = self.predict_proba(X).argmax(axis=1)
            return self.classes_[likeliest]
        values = self._values(X)
        return self._labels[(self._trained.predictor.scores(values)[1] > 0).astype(np.intp)]

    @available_if(_gives_risks)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's chance, in the order of ``classes_``, even where ``decide`` gives none."""
        values = self._values(X)
        if (rule := self._trained.metadata.rule).policy.sets:
            return self._trained.predictor.scores(values)[1][:, self._order]
        risk = self._trained.predict_raw(values).risk(rule.risk_pairs)[:, 0]
        return np.column_stack([1 - risk, risk])[:, self._order]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of ``predict`` or, for scikit-survival's ``y``, Harrell's concordance.

        The concordance is of the events up to the model's default horizon.
        """
        if not _is_survival(y):
            return float(super().score(X, y, sample_weight))
        values, study = self._values(X), self._trained.metadata.study
        if not study.follow_up or study.start or sample_weight is not None:
            raise ValueError(
                "Scoring by a structured y takes a model that was fitted on times to an event, "
                "and no sample_weight."
            )
        check_consistent_length(values, y)
        risks = self._trained.predictor.scores(values)[1]
        found = concordance(risks, _follow_up(*_statuses_and_times(y), study), study.horizons[0])
        if found is None:
            raise ValueError("y has no event within the horizon to compare with a later patient.")
        return found[0]

    def decide(
        self,
        X: Any,
        *,
        threshold: Threshold | None = None,
        horizon: float | None = None,
        suggest: bool = False,
    ) -> pd.DataFrame:
        """Return the columns of ``reticent predict``, under the index of ``X``.

        ``predicted_class`` holds a label of ``y``, or "unpredictable". The options are as for
        ``Model.decide``.
        """
        model, frame = self.model_, self._frame(X, reset=False)
        if isinstance(threshold, dict):
            threshold = {as_text(label): level for label, level in threshold.items()}
        jobs = self.get_params().get("jobs") or 1
        decided = model.decide(
            frame, threshold=threshold, horizon=horizon, suggest=suggest, jobs=jobs
        )
        labels = dict(zip(model.classes, self._labels.tolist(), strict=True))
        classes = [labels.get(name, name) for name in decided["predicted_class"]]
        return decided.assign(predicted_class=pd.Series(classes, decided.index, object))

    def save(self, folder: str | os.PathLike[str], *, shadow: bool = False) -> Path:
        """Publish it as ``Model.save`` does. An array's features are named x0, x1 and so on."""
        return self.model_.save(folder, shadow=shadow)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.input_tags.allow_nan = _takes_several(self), True
        # Told of a classifier, a search would stratify a structured y by every distinct time.
        params = self.get_params(deep=False)
        if params["horizon"] is not None and not (params["follow_up"] or hasattr(self, "classes_")):
            tags.estimator_type = None
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A table is read by its columns' names, and anything else by position."""
        if isinstance(X, pd.Series) and not reset:
            X = X.to_frame().T
        named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        if named and reset:
            return validate_data(self, X, skip_check_array=True)
        if named and hasattr(self, "feature_names_in_"):
            given = set(map(fold, X.columns))
            features = self._trained.inputs.tables.names
            if absent := [name for name in features if fold(name) not in given]:
                raise DataError(
                    f"X lacks the features {listed(absent)}. Give unknown values as NaN."
                )
            return X
        values = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(values.shape[1])])
        return pd.DataFrame(values, X.index if isinstance(X, pd.DataFrame) else None, names)

    def _values(self, X: Any) -> Floats:
        check_is_fitted(self)
        records = as_records(self._frame(X, reset=False))
        columns = {fold(c.name): c for c in self._trained.metadata.columns if c.categories}
        records = [
            {name: _if_known(columns.get(fold(name)), value) for name, value in record.items()}
            for record in records
        ]
        return self._trained.inputs.tables.read_records(records, Reading(no_date=True)).values


class _TooSmallError(DataError, AttributeError):
    """An AttributeError too, so that ``hasattr`` and a notebook's display can pass over it."""


def _if_known(column: Column | None, value: Any) -> Any:
    """A search must survive a rare category that one fold never saw, so that becomes a gap."""
    if column and value is not None:
        try:
            return None if column.category(as_text(value)) == UNSEEN else value
        except ValueError:
            return None
    return value


def _is_survival(y: Any) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def _statuses_and_times(y: Any) -> tuple[pd.Series, pd.Series]:
    """The status comes first, as in scikit-survival, unless the fields' types say otherwise."""
    names = sorted(y.dtype.names, key=lambda name: {"b": 0, "f": 2}.get(y.dtype[name].kind, 1))
    if y.ndim != 1 or len(names) != 2 or any(y.dtype[n].kind not in "biuf" for n in names):
        raise ValueError(
            "A structured y needs two fields for each row: whether the event happened, and the "
            f"time as a number. It has {listed(y.dtype.names)}."
        )
    status, time = (pd.Series(y[name], name=name) for name in names)
    return status, time


def _survival_settings(
    given: dict[str, Any], statuses: pd.Series, times: pd.Series, frame: pd.DataFrame
) -> dict[str, Any]:
    """As in scikit-survival, 0 is censoring, and any other number is a cause of its own."""
    if "horizon" not in given:
        raise ValueError(
            "y holds times to an event, so give a horizon in years, as in "
            "ReticentClassifier(horizon=5). If the times are not in years, give time_unit too."
        )
    if stated := sorted(given.keys() & {"follow_up", "start"}):
        raise ValueError(f"y holds the follow-up times, so leave out {stated[0]}.")
    if fold(str(times.name)) in map(fold, frame.columns):
        raise ValueError(f"X holds the follow-up time, in column {times.name!r}. Drop that column.")
    settings = {"follow_up": times.name, "positive": given.get("positive", 1)}
    if statuses.dtype == bool:
        return settings | {"positive": bool(settings["positive"])}
    causes = set(statuses.dropna().tolist()) - {0, settings["positive"]}
    if causes and settings["positive"] != 0 and "competing" not in given:
        settings["competing"] = sorted(causes)
    return settings


def _follow_up(statuses: pd.Series, times: pd.Series, study: Study) -> FollowUp:
    texts = [fold_value(as_text(status)) for status in statuses.tolist()]
    happened = np.isin(texts, [fold_value(study.positive or "")])
    competed = np.isin(texts, [fold_value(status) for status in study.competing])
    years = times.to_numpy(np.float64) / PER_YEAR[study.time_unit or "years"]
    return FollowUp(years, np.select([happened, competed], [EVENT, COMPETING], CENSORED))


def _in_numpy_type(y: Any) -> Any:
    """scikit-learn would turn pandas' nullable booleans and integers into floats."""
    plain = getattr(getattr(y, "dtype", None), "numpy_dtype", None)
    return y if plain is None or y.isna().any() else y.to_numpy(plain)


def _check_labels(labels: Any, *, several: bool) -> None:
    """In the words that scikit-learn's own classifiers use."""
    if pd.isna(labels).any():
        raise ValueError("Input y contains NaN. Leave out the rows without an outcome.")
    check_classification_targets(labels)
    count = len(np.unique(labels))
    if count > 2 and not several:
        raise ValueError(
            f"Only binary classification is supported. y has {count} classes, which takes the rule "
            "blend, without positive, specificity or prevalence. For one class against the rest, "
            "pass y == that class."
        )
    if count < 2:
        raise ValueError("y has only one class, and it takes two.")


def _checked_weights(sample_weight: Any, labels: Any) -> Floats:
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != labels.shape:
        raise ValueError(
            f"sample_weight has the shape {weights.shape}, and needs one number for each of the "
            f"{len(labels):,} rows."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("Every sample_weight must be a finite number, and none may be negative.")
    if len(np.unique(labels[weights > 0])) < 2:
        raise ValueError("sample_weight must be above zero in rows of two classes at least.")
    return weights


def _free_name(name: str, frame: pd.DataFrame) -> str:
    while fold(name) in map(fold, frame.columns):
        name += "_"
    return name
