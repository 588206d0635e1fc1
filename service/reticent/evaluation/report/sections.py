"""A report's sections in order. They are numbered, so that a printed checklist can name them."""

from typing import NamedTuple

from reticent.evaluation.findings import Findings
from reticent.evaluation.study_findings import StudyFindings


class Section(NamedTuple):
    number: int
    name: str
    title: str


_SECTIONS = {
    "participants": ("Participants", "Who were the participants?"),
    "risks": ("Risks", "Can the risk be taken at its word?"),
    "zones": ("Zones", "Who is ruled out, and who is ruled in?"),
    "thresholds": ("Thresholds", "Does the threshold mean what it says?"),
    "rules": ("Performance", "Answering more, or answering better"),
    "subgroups": ("Subgroups", "Does it hold in each subgroup?"),
    "sites": ("By site", "Does it hold at a site that it never saw?"),
    "time": ("By time", "Does it hold in later patients?"),
    "external": ("Another cohort", "Does it hold in another cohort?"),
    "cox": ("Cox regression", "Cox regression, for comparison"),
    "pairs": ("Pairs", "Each classifier and method alone"),
    "size": ("Sample size", "Were there enough patients?"),
    "facts": ("Model facts", "The label"),
    "method": ("Method", "Method"),
    "checklist": ("Checklist", "The TRIPOD+AI checklist"),
}


def sections_of(findings: Findings) -> dict[str, Section]:
    """By the section's id on the page."""
    study = findings if isinstance(findings, StudyFindings) else None
    optional = {
        "zones": findings.zones,
        "sites": study and study.by_site,
        "time": study and study.by_time,
        **dict.fromkeys(("external", "cox", "pairs"), study),
    }
    present = [name for name in _SECTIONS if optional.get(name, True)]
    return {name: Section(n, *_SECTIONS[name]) for n, name in enumerate(present, start=1)}
