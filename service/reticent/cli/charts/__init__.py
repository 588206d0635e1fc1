"""``reticent charts``. A command joins the group when its module is imported here."""

from reticent.cli.charts import cohort as cohort
from reticent.cli.charts import score as score
from reticent.cli.charts.group import charts

__all__ = ["charts"]
