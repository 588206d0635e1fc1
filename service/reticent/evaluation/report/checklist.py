"""A report's numbered sections, and where they answer each item of TRIPOD+AI."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, NamedTuple

from reticent.evaluation.findings import Findings, ModelFindings
from reticent.evaluation.report.rows import Row
from reticent.evaluation.study_findings import StudyFindings


class Section(NamedTuple):
    number: int
    name: str
    title: str


_SECTIONS = {
    "participants": ("Participants", "Who were the participants?"),
    "risks": ("Risks", "Can the risk be taken at its word?"),
    "visits": ("By visit", "Does the risk hold at each visit?"),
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
        "visits": findings.by_visit,
        "zones": findings.zones,
        "sites": study and study.by_site,
        "time": study and study.by_time,
        **dict.fromkeys(("external", "cox", "pairs"), study),
    }
    present = [name for name in _SECTIONS if optional.get(name, True)]
    return {name: Section(n, *_SECTIONS[name]) for n, name in enumerate(present, start=1)}


@dataclass(frozen=True)
class Item:
    number: str
    asks: str
    sections: dict[str, Section]
    author: str | None

    @property
    def status(self) -> Literal["answered", "in part", "author", "not applicable"]:
        if self.sections:
            return "in part" if self.author else "answered"
        return "author" if self.author else "not applicable"

    @property
    def row(self) -> Row:
        return {
            "item": self.number,
            "asks": self.asks,
            "status": self.status,
            "sections": "; ".join(f"{each.number} {each.name}" for each in self.sections.values())
            or None,
            "author": self.author,
        }


def checklist(findings: Findings) -> list[Item]:
    sections, has = sections_of(findings), _contents(findings)
    text, items = (files(__package__) / "checklist.toml").read_text("utf-8"), []
    for number, item in tomllib.loads(text).items():
        if "only" in item and item["only"] not in has:
            items.append(Item(number, item["asks"], {}, None))
            continue
        places = (place.partition(":") for place in item.get("where", ()))
        where = {n: sections[n] for n, _, needs in places if n in sections and needs in {*has, ""}}
        author = None if item.get("done") in has else item.get("author")
        items.append(Item(number, item["asks"], where, author))
    return items


def _contents(findings: Findings) -> set[str]:
    study = findings if isinstance(findings, StudyFindings) else None
    model = isinstance(findings, ModelFindings)
    compared = model or (study and (study.external or study.by_time))
    has = {
        "development": study,
        "evaluation": compared or (study and study.by_site),
        "model": model,
        "compared": compared,
        "external": study and study.external,
        "sites": study and study.by_site,
        "subgroups": findings.subgroups,
        "visits": findings.study.visits,
        "intended_use": findings.study.intended_use or findings.study.population,
    }
    return {name for name, present in has.items() if present}
