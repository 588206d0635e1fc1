"""The routes, by subject. Each hands its work to the layers below."""

from reticent.api.routes import (
    ehr,
    health,
    models,
    page,
    predictions,
    records,
    sign_in,
    withdrawals,
)

ROUTERS = (
    predictions.router,
    predictions.outcomes_router,
    ehr.fhir_router,
    ehr.open_routes,
    ehr.hooks_router,
    records.router,
    records.erasure_router,
    records.access_router,
    records.review_router,
    records.caller_router,
    withdrawals.router,
    models.list_router,
    models.router,
    models.monitoring_router,
    health.router,
    health.metrics_router,
    sign_in.router,
    page.router,
)
