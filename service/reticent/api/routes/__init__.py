"""The routes, by subject. Each hands its work to the layers below."""

from reticent.api.routes import fhir, health, hooks, models, page, predictions, records, tables

ROUTERS = (
    predictions.router,
    tables.router,
    predictions.outcomes_router,
    tables.outcomes_router,
    fhir.router,
    fhir.open_routes,
    hooks.router,
    records.router,
    records.erasure_router,
    records.access_router,
    records.review_router,
    records.caller_router,
    models.router,
    models.monitoring_router,
    health.router,
    health.metrics_router,
    page.router,
)
