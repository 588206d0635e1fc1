"""The routes, by subject. Each hands its work to the layers below."""

from reticent.api.routes import health, models, predictions, records

ROUTERS = (predictions.router, records.router, models.router, health.router)
