"""What the routes do, apart from HTTP."""

from dataclasses import dataclass

from reticent.api.errors import ApiError, field_problem, invalid_request
from reticent.api.schemas import (
    ModelList,
    ModelSummary,
    PredictRequest,
    PredictResponse,
    Ready,
    Refusal,
)
from reticent.api.settings import Settings
from reticent.errors import PatientError, listed
from reticent.model.advice import SIMULATED
from reticent.model.catalogue import Catalogue
from reticent.model.storage import SavedModel


@dataclass(frozen=True)
class Service:
    catalogue: Catalogue
    settings: Settings

    def readiness(self) -> Ready:
        self._require_models()
        return Ready(models=len(self.catalogue.models), refused=len(self.catalogue.refused))

    def list_models(self) -> ModelList:
        return ModelList(
            models=[ModelSummary.of(saved) for saved in self.catalogue.models.values()],
            refused=[Refusal(name=n, reason=why) for n, why in self.catalogue.refused.items()],
        )

    def find(self, name: str | None) -> SavedModel:
        models = self.catalogue.models
        if name in models:
            return models[name]
        if name in self.catalogue.refused:
            raise ApiError(503, "model_refused", self.catalogue.refused[name])
        self._require_models()
        if name is not None:
            raise ApiError(404, "unknown_model", f"No such model. Loaded: {listed(models)}.")
        if len(models) > 1:
            problem = field_problem(["model"], f"name one of the loaded models, {listed(models)}")
            raise invalid_request([problem])
        return next(iter(models.values()))

    def predict(self, request: PredictRequest) -> PredictResponse:
        saved = self.find(request.model)
        model, facts, patients = saved.model, saved.model.facts, request.patients
        self._check_size(len(patients), len(facts.rule.pairs) if request.details else 0)
        try:
            values = model.reader.read([patient.features for patient in patients])
        except PatientError as error:
            problems = [
                field_problem(
                    ["patients", problem.patient, "features", problem.field], problem.message
                )
                for problem in error.problems
            ]
            raise invalid_request(problems) from None
        ids = [str(n) if p.id is None else p.id for n, p in enumerate(patients, start=1)]
        threshold = model.threshold_or_default(request.threshold)
        return PredictResponse(
            model=saved.name,
            version=saved.version,
            rule=facts.rule.name,
            threshold=threshold,
            positive_class=facts.classes[1],
            simulated=facts.study.simulated,
            warnings=[SIMULATED] if facts.study.simulated else [],
            predictions=model.predict(values, ids, threshold, details=request.details),
        )

    def _require_models(self) -> None:
        if not self.catalogue.models:
            raise ApiError(503, "not_ready", "No model is loaded. GET /models lists any refused.")

    def _check_size(self, patients: int, detailed_pairs: int) -> None:
        most, kind = self.settings.max_patients, "A request"
        if detailed_pairs and self.settings.max_details // detailed_pairs < most:
            most = self.settings.max_details // detailed_pairs
            kind = "With details from this model, a request"
        if patients > most:
            raise ApiError(413, "too_many_patients", f"{kind} may hold {most:,} patients at most.")
