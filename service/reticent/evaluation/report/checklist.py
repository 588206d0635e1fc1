"""Where a report answers each item of TRIPOD+AI, and what is left for the paper's author."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal

from reticent.evaluation.findings import Findings
from reticent.evaluation.model_findings import ModelFindings
from reticent.evaluation.report.rows import Row
from reticent.evaluation.report.sections import Section, sections_of
from reticent.evaluation.study_findings import StudyFindings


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
        "intended_use": findings.study.intended_use or findings.study.population,
    }
    return {name for name, present in has.items() if present}
