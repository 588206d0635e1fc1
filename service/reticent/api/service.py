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
from reticent.arrays import Floats
from reticent.errors import PatientError, listed
from reticent.model.advice import SIMULATED
from reticent.model.calibration import Ballot
from reticent.model.catalogue import Catalogue
from reticent.model.storage import SavedModel
from reticent.model.trained import TrainedModel


@dataclass(frozen=True)
class Question:
    """A request that has passed every check."""

    saved: SavedModel
    values: Floats
    ids: list[str]
    threshold: float
    details: bool

    def answer(self, ballot: Ballot | None = None) -> PredictResponse:
        """Answer from a ballot that was cast in another process, or else cast it here."""
        model, facts = self.saved.model, self.saved.model.facts
        ballot = ballot or model.ballot(self.values)
        return PredictResponse(
            model=self.saved.name,
            version=self.saved.version,
            rule=facts.rule.name,
            threshold=self.threshold,
            positive_class=facts.classes[1],
            simulated=facts.study.simulated,
            guarantee=model.guarantee(self.threshold),
            warnings=[SIMULATED] if facts.study.simulated else [],
            predictions=model.answer(
                ballot, self.values, self.ids, self.threshold, details=self.details
            ),
        )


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

    def accept(self, request: PredictRequest) -> Question:
        saved = self.find(request.model)
        model, patients = saved.model, request.patients
        self._check_size(request, model)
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
        return Question(
            saved, values, ids, model.threshold_or_default(request.threshold), request.details
        )

    def _require_models(self) -> None:
        if not self.catalogue.models:
            raise ApiError(503, "not_ready", "No model is loaded. GET /models lists any refused.")

    def _check_size(self, request: PredictRequest, model: TrainedModel) -> None:
        limits = {"A request": self.settings.max_patients}
        if request.details:
            most = self.settings.max_details // len(model.facts.rule.pairs)
            limits["With details from this model, a request"] = most
        if model.fit.transduction:
            limits["A request to a transductive model"] = self.settings.max_transductive_patients
        kind, most = min(limits.items(), key=lambda limit: limit[1])
        if len(request.patients) > most:
            raise ApiError(413, "too_many_patients", f"{kind} may hold {most:,} patients at most.")
