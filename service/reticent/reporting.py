"""The public Python interface to reports: evaluate a study, or validate a model."""

import html
import os
import warnings
from collections.abc import Iterable
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from reticent.errors import ModelError
from reticent.evaluation import report
from reticent.evaluation.class_findings import AnyFindings
from reticent.evaluation.report.sheets import make_sheets
from reticent.evaluation.runs import Design, Source, plan_evaluation, validate_model
from reticent.library import Data, Model, as_names, as_source, as_workers, site_settings
from reticent.persistence.storage import load_model
from reticent.schemas.notices import Notice
from reticent.study.keywords import StudySettings, ValidationSettings
from reticent.text import as_text, visible
from reticent.training.parallel import Progress
from reticent.wording.notices.model_notices import SIMULATED

if TYPE_CHECKING:
    from pandas import DataFrame

    from reticent.estimator import ReticentClassifier


class Report:
    """The result of ``evaluate`` or ``validate``. Get one from them; do not construct it.

    Printing it gives the verdict, and a notebook shows the whole page.
    """

    def __init__(self, findings: AnyFindings, inputs: Iterable[Source | None]) -> None:
        self._findings = findings
        self._inputs = [path.absolute() for path in inputs if isinstance(path, Path)]

    def __repr__(self) -> str:
        notices = (f"{n.severity.title()} [{n.code}]: {n.message}" for n in self.warnings)
        return "\n".join(map(visible, [*self.verdict, *notices]))

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style and the notebook's leave each other alone."""
        style = "width: 100%; height: 42rem; border: 1px solid #c9ced4; background: white"
        page = self.html.replace('<a href="#', '<a href="about:srcdoc#')
        page = html.escape(page.replace(f' href="{report.APPENDIX}"', ""))  # it is no file yet
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{page}"></iframe>'

    @property
    def verdict(self) -> tuple[str, ...]:
        """The sentences that the command prints."""
        lines = tuple(self._findings.lines)
        return (SIMULATED.message, *lines) if self._findings.study.simulated else lines

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What users should know of the data, each with a ``code`` and a ``message``."""
        return self._findings.notices

    @cached_property
    def tables(self) -> dict[str, "DataFrame"]:
        """Every table, by the name of its CSV file without the extension, such as ``by-site``."""
        from pandas import DataFrame

        def frame(rows: Iterable[Any]) -> "DataFrame":
            gap = float("nan")  # so that a column of figures is numeric even if it has none
            return DataFrame([{k: gap if v is None else v for k, v in r.items()} for r in rows])

        sheets = make_sheets(self._findings)
        return {name.removesuffix(".csv"): frame(rows) for name, rows in sheets.items()}

    @property
    def risks(self) -> "DataFrame":
        """The AUC, Brier score and calibration of the risks, beside those of the regressions."""
        return self._table("risks")

    @property
    def classes(self) -> "DataFrame":
        """In place of ``risks`` with several classes: the skill and calibration of each."""
        return self._table("classes")

    @property
    def confusion(self) -> "DataFrame":
        """With several classes, how often each true class got each answer, or none."""
        return self._table("confusion")

    @property
    def sets(self) -> "DataFrame":
        """With several classes, how many stayed possible and how often they held the truth."""
        return self._table("sets")

    @property
    def rules(self) -> "DataFrame":
        """The share answered and the accuracy, for each rule and threshold."""
        return self._table("rules")

    @property
    def baseline(self) -> "DataFrame":
        """The patients' characteristics at their first visit, overall and by outcome."""
        return self._table("baseline")

    @property
    def subgroups(self) -> "DataFrame":
        """Discrimination, calibration and answers in each subgroup."""
        return self._table("subgroups")

    @property
    def visits(self) -> "DataFrame":
        """The risks at first and later visits, and what history adds. Empty without later ones."""
        return self._table("visits")

    @property
    def by_site(self) -> "DataFrame":
        """The figures of each site and the pooled ones. It is empty without ``by_site``."""
        return self._table("by-site")

    @property
    def by_time(self) -> "DataFrame":
        """The later patients' figures, by year and pooled. It is empty without ``by_time``."""
        return self._table("by-time")

    @property
    def html(self) -> str:
        """The page, which needs no other file."""
        return self._files[report.PAGE]

    @property
    def appendix(self) -> str | None:
        """The page that compares every rule. Only ``evaluate`` makes one, for two classes."""
        return self._files.get(report.APPENDIX)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the page, any appendix and the CSV tables in ``folder``; return the page's path."""
        out = Path(folder)
        report.check_folder(out, self._inputs)
        for notice in report.write(self._files, out):
            warnings.warn(notice.message, stacklevel=2)
        return out / report.PAGE

    @cached_property
    def _files(self) -> dict[str, str]:
        return report.render(self._findings)

    def _table(self, name: str) -> "DataFrame":
        from pandas import DataFrame

        return self.tables.get(name, DataFrame())


def evaluate(
    data: Data,
    /,
    *,
    external: "Data | None" = None,
    by_site: str | None = None,
    by_time: str | None = None,
    test_from: str | float | date | None = None,
    quick: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **settings: Unpack[StudySettings],
) -> Report:
    """Test the study's model in nested validation, as ``reticent evaluate`` does.

    - ``data``, ``jobs``, ``progress``, ``settings``: as for ``train``.
    - ``external``: a second cohort to test every rule on.
    - ``by_site``: a column of sites to leave out in turn.
    - ``by_time``: a column of dates or years, to train on the past and test on the patients from
      ``test_from`` on, by default the last third.
    - ``quick``: one inner repeat, not ten. ``scheduler``: the address of a Dask cluster to fit on.

    >>> report = reticent.evaluate("study.toml", quick=True, jobs=1)
    >>> report.save("report").name
    'report.html'
    """
    workers = as_workers(jobs, progress, scheduler)
    other = None if external is None else as_source(external)
    site, time, start = (
        None if value is None else as_text(value)  # type: ignore[arg-type]
        for value in (by_site, by_time, test_from)
    )
    plan = plan_evaluation(as_source(data), settings, Design(other, site, time, start, quick))
    return Report(plan.run(workers), [plan.study.data, other])


def validate(
    model: "Model | ReticentClassifier | str | os.PathLike[str]",
    data: Data,
    /,
    *,
    ignore_include: str | Iterable[str] = (),
    **settings: Unpack[ValidationSettings],
) -> Report:
    """Test a model on other labelled patients, as ``reticent validate`` does. Nothing is refitted.

    - ``model``: a ``Model``, a fitted ``ReticentClassifier`` or a saved model's path.
    - ``data``: a table's path, a DataFrame or a list of mappings.
    - ``ignore_include``: columns whose ``[include]`` in the model's study does not apply here.
    - ``settings``: the command's flags, such as ``target``, ``threshold`` and ``subgroups``.

    >>> "risks" in reticent.validate(model, "site.csv", threshold=0.8).tables
    True
    """
    flags = site_settings("validate", settings, ValidationSettings)
    model, name, version = getattr(model, "model_", model), None, None
    if isinstance(model, str | os.PathLike):
        saved = load_model(Path(model))
        trained, name, version = saved.model, saved.name, saved.version
    elif isinstance(model, Model):
        trained = model._whole if "horizon" in flags else model._trained
    else:
        raise ModelError(
            "Expected a Model, a fitted ReticentClassifier or the path of a saved model, and got "
            f"{type(model).__name__}."
        )
    source = as_source(data)
    findings = validate_model(
        trained, source, flags, ignore_include=as_names(ignore_include), name=name, version=version
    )
    return Report(findings, [source])
