"""A report's numbered sections, and where they answer each item of TRIPOD+AI."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, NamedTuple

from reticent.evaluation.class_findings import AnyFindings, ClassFindings
from reticent.evaluation.findings import Findings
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
    "sets": ("Possible classes", "Do the possible classes hold the truth?"),
    "subgroups": ("Subgroups", "Does it hold in each subgroup?"),
    "sites": ("By site", "Does it hold at a site that it never saw?"),
    "time": ("By time", "Does it hold in later patients?"),
    "external": ("Another cohort", "Does it hold in another cohort?"),
    "size": ("Sample size", "Were there enough patients?"),
    "facts": ("Model facts", "Model facts"),
    "method": ("Method", "Method"),
    "checklist": ("Checklist", "The TRIPOD+AI checklist"),
}
_OF_SEVERAL = {"risks": ("Chances", "Can the chances be taken at their word?")}
_OF_THE_APPENDIX = {
    "participants": ("Participants", "The participants"),
    "thresholds": ("Thresholds", "Does each rule's threshold mean what it says?"),
    "rules": ("Performance", "Answering more, or answering better"),
    "zones": ("Zones", "Two cut-offs on the blend's risk"),
    "external": ("Another cohort", "The rules in another cohort"),
    "cox": ("Cox regression", "Cox regression, for comparison"),
    "pairs": ("Pairs", "Each classifier and method alone"),
    "method": ("Method", "Method"),
}


def sections_of(findings: AnyFindings) -> dict[str, Section]:
    """By the section's id on the page."""
    study, two = _of_study(findings), None if isinstance(findings, ClassFindings) else findings
    titles = _SECTIONS if two else _SECTIONS | _OF_SEVERAL
    optional = {
        "visits": two and two.by_visit,
        "zones": two and _has_own_zones(two),
        "sets": not two,
        "sites": study and study.by_site,
        "time": study and study.by_time,
        "external": study and study.external,
    }
    return _numbered(titles, optional)


def appendix_sections(findings: StudyFindings) -> dict[str, Section]:
    zones = findings.zones and not _has_own_zones(findings)
    return _numbered(_OF_THE_APPENDIX, {"zones": zones, "external": findings.external})


def _numbered(
    titles: Mapping[str, tuple[str, str]], optional: Mapping[str, object]
) -> dict[str, Section]:
    present = [name for name in titles if optional.get(name, True)]
    return {name: Section(n, *titles[name]) for n, name in enumerate(present, start=1)}


def _has_own_zones(findings: Findings) -> bool:
    zones = findings.zones
    return zones is not None and zones.result.rule == findings.verdict.featured.rule


def _of_study(findings: AnyFindings) -> StudyFindings | ClassFindings | None:
    """None if they are of a saved model."""
    if isinstance(findings, ClassFindings):
        return None if findings.model else findings
    return findings if isinstance(findings, StudyFindings) else None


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


def checklist(findings: AnyFindings) -> list[Item]:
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


def _contents(findings: AnyFindings) -> set[str]:
    study = _of_study(findings)
    model = study is None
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
