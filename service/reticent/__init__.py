"""Clinical decision support that says how sure it is, or that it cannot tell.

The names in ``__all__`` are the whole public interface; docs/reference/python.md describes them.
The modules beneath this one are internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reticent.errors import (
    DataError,
    ModelError,
    PatientError,
    ReticentError,
    ServiceError,
    StudyError,
)

if TYPE_CHECKING:
    from reticent.client import Client
    from reticent.ehr.bulk.scoring import score_charts
    from reticent.estimator import ReticentClassifier
    from reticent.library import Model, cohort_from_charts, inspect, load, train
    from reticent.reporting import Report, evaluate, validate
    from reticent.schemas.charts import ChartCohort, LeftOut, Scoring
    from reticent.schemas.group_figures import GroupFigures
    from reticent.schemas.inspection import Inspection
    from reticent.schemas.models import (
        CutoffsOfGroup,
        ModelDetail,
        ModelSummary,
        Prevalence,
        Recalibrated,
    )
    from reticent.schemas.monitoring import Declined, Monitoring, RaisedAlarm, ShadowComparison
    from reticent.schemas.notices import Notice
    from reticent.schemas.outcome_changes import OutcomePreview
    from reticent.schemas.predictions import (
        Cutoffs,
        Explanation,
        Guarantee,
        HorizonRisk,
        NextTest,
        PairDetail,
        Prediction,
        Risk,
        Source,
        Wording,
    )
    from reticent.schemas.publication import Effect, Equation
    from reticent.schemas.records import Access, ImportedOutcomes, Record, WithdrawalReceipt
    from reticent.schemas.requests import (
        OutcomeReceipt,
        PatientReceipt,
        PredictResponse,
        RecordedPrediction,
    )
    from reticent.schemas.tables import TableResponse
    from reticent.schemas.validation import Figures, Sets, Zones

__version__: str
__all__ = [
    "Access", "ChartCohort", "Client", "Cutoffs", "CutoffsOfGroup", "DataError", "Declined",
    "Effect", "Equation", "Explanation", "Figures", "GroupFigures", "Guarantee", "HorizonRisk",
    "ImportedOutcomes", "Inspection", "LeftOut", "Model", "ModelDetail", "ModelError",
    "ModelSummary", "Monitoring", "NextTest", "Notice", "OutcomePreview", "OutcomeReceipt",
    "PairDetail", "PatientError", "PatientReceipt", "PredictResponse", "Prediction", "Prevalence",
    "RaisedAlarm", "Recalibrated", "Record", "RecordedPrediction", "Report", "ReticentClassifier",
    "ReticentError", "Risk", "Scoring", "ServiceError", "Sets", "ShadowComparison", "Source",
    "StudyError", "TableResponse", "WithdrawalReceipt", "Wording", "Zones", "cohort_from_charts",
    "evaluate", "inspect", "load", "score_charts", "train", "validate",
]  # fmt: skip
_MODULES = {
    "Client": "client",
    "ReticentClassifier": "estimator",
    "score_charts": "ehr.bulk.scoring",
}
_MODULES |= dict.fromkeys(("Model", "cohort_from_charts", "inspect", "load", "train"), "library")
_MODULES |= dict.fromkeys(("Report", "evaluate", "validate"), "reporting")
_SCHEMAS = "predictions notices validation publication tables group_figures models monitoring"
_SCHEMAS += " records requests charts outcome_changes inspection"


def __getattr__(name: str) -> Any:
    # On first use, so that the command line can limit numeric threads before numpy starts them.
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return getattr(import_module(f"reticent.{_MODULES[name]}"), name)
    if name in __all__:
        schemas = (import_module(f"reticent.schemas.{module}") for module in _SCHEMAS.split())
        return next(getattr(module, name) for module in schemas if hasattr(module, name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
