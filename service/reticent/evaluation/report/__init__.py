"""Findings as files: CSV tables, and pages that need nothing else to be read or printed."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from reticent.errors import ReticentError
from reticent.evaluation.class_findings import AnyFindings
from reticent.evaluation.report.sheets import SHEETS, as_csv, make_sheets
from reticent.evaluation.study_findings import StudyFindings
from reticent.output import replace_together
from reticent.schemas.notices import Notice
from reticent.wording.notices import model_notices

__all__ = ["APPENDIX", "PAGE", "check_folder", "render", "write"]

PAGE = "report.html"
APPENDIX = "appendix.html"
"""The comparison of all the rules, which only a study of two classes has."""
_FILES = (PAGE, APPENDIX, *SHEETS)


def render(findings: AnyFindings) -> dict[str, str]:
    """Return each file's text, by name."""
    from reticent.evaluation.report import page  # matplotlib is slow to import

    sheets = {name: as_csv(rows) for name, rows in make_sheets(findings).items()}
    pages = {PAGE: page.render_report(findings, APPENDIX)}
    if isinstance(findings, StudyFindings):
        pages[APPENDIX] = page.render_appendix(findings, PAGE)
    return sheets | pages


def check_folder(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a folder that cannot take a report, or in which it would replace an input."""
    existing = next(p for p in (out, *out.absolute().parents) if os.path.lexists(p))
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        raise ReticentError(f"Cannot write a report in {out}: {existing} is no writable folder.")
    for path in filter(None, inputs):
        if path.resolve() in {(out / name).resolve() for name in _FILES}:
            raise ReticentError(f"The report would replace {path}. Choose another --out.")


def write(files: Mapping[str, str], out: Path) -> list[Notice]:
    """Write all or none, and name the files that an earlier report left."""
    replace_together({out / name: text for name, text in files.items()})
    stale = [name for name in _FILES if name not in files and (out / name).exists()]
    return [model_notices.stale_files(out, stale)] if stale else []
