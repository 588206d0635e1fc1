"""Findings as files: CSV tables, and one page that needs nothing else to be read or printed."""

from reticent.evaluation.findings import Findings
from reticent.evaluation.report.page import render_page
from reticent.evaluation.report.sheets import SHEETS, render_sheets

__all__ = ["FILES", "PAGE", "render"]

PAGE = "report.html"
FILES = (PAGE, *SHEETS)


def render(findings: Findings) -> dict[str, str]:
    """Return each file's text, by name."""
    return {**render_sheets(findings), PAGE: render_page(findings)}
