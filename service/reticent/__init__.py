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
    from reticent.estimator import ReticentClassifier
    from reticent.library import Inspection, Model, Prediction, inspect, load, train
    from reticent.reporting import Report, evaluate, validate

__all__ = [
    "Client",
    "DataError",
    "Inspection",
    "Model",
    "ModelError",
    "PatientError",
    "Prediction",
    "Report",
    "ReticentClassifier",
    "ReticentError",
    "ServiceError",
    "StudyError",
    "evaluate",
    "inspect",
    "load",
    "train",
    "validate",
]
_MODULES = {"Client": "client", "ReticentClassifier": "estimator"}
_MODULES |= dict.fromkeys(("Report", "evaluate", "validate"), "reporting")


def __getattr__(name: str) -> Any:
    # On first use, so that the command line can limit numeric threads before numpy starts them.
    if name in __all__:
        return getattr(import_module(f"reticent.{_MODULES.get(name, 'library')}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
