"""The routes, by subject. Each hands its work to the layers below."""

from reticent.api.routes import health, models, predictions, records

ROUTERS = (
    predictions.router,
    predictions.outcomes_router,
    records.router,
    records.erasure_router,
    models.router,
    models.monitoring_router,
    health.router,
    health.metrics_router,
)
