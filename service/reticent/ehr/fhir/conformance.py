"""What a FHIR client expects beside answers: a statement of capabilities, and errors in FHIR."""

from importlib.metadata import version

from reticent.schemas.fhir import Json, pruned
from reticent.serving.errors import ApiError

_ISSUE_TYPES = {
    400: "structure",
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    408: "timeout",
    409: "conflict",
    413: "too-long",
    415: "not-supported",
    422: "invalid",
    429: "throttled",
    503: "transient",
}
_USAGE = (
    "POST a Bundle with one Patient and their data to the name of a model under this base. The "
    "reply is a RiskAssessment. No resource is stored here, or can be read or searched."
)


def operation_outcome(error: ApiError) -> Json:
    told = error.body.error
    coding = [{"system": "urn:reticent:error", "code": told.code}]
    texts = [f"{problem.location}: {problem.message}" for problem in told.problems]
    issue = {"severity": "error", "code": _ISSUE_TYPES.get(error.status, "exception")}
    issues = [
        issue | {"details": {"coding": coding, "text": text}} for text in texts or [told.message]
    ]
    return {"resourceType": "OperationOutcome", "issue": issues}


def capability_statement(base: str | None, today: str) -> Json:
    """It names no model, since FHIR wants it open to anyone."""
    statement = {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": today,
        "kind": "instance",
        "software": {"name": "Reticent", "version": version("reticent")},
        "implementation": {"description": "Reticent", "url": base and f"{base}/fhir"},
        "fhirVersion": "4.0.1",
        "format": ["json", "application/fhir+json"],
        "rest": [{"mode": "server", "documentation": _USAGE}],
    }
    return dict(pruned(statement))
