"""What a model tells its users of the population that it assumes, and of the groups within it."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from reticent.arrays import DECIMALS
from reticent.model.metadata import Metadata
from reticent.schemas.models import CutoffsOfGroup, Prevalence
from reticent.wording.numbers import within
from reticent.wording.population import assumed


def prevalence_of(metadata: Metadata) -> Prevalence | None:
    if (population := metadata.population) is None:
        return None
    outcome, mapping = metadata.outcome, metadata.study.fhir
    event = (mapping.outcome if mapping else outcome.event_name) + within(outcome.horizon)
    return Prevalence(**asdict(population), statement=assumed(population, event))


def cutoffs_by_group(metadata: Metadata) -> tuple[CutoffsOfGroup, ...]:
    found = []
    for each in metadata.rule.groups.features if metadata.rule.groups else ():
        unknown = np.max(each.levels, axis=0).tolist()  # such a patient could be of any group
        for name, levels in zip(each.grouping.names, (*each.levels[:-1], unknown), strict=True):
            found.append(_of_group(metadata, each.grouping.column, name, levels))
    return tuple(found)


def _of_group(
    metadata: Metadata, column: str, name: str, levels: Sequence[float]
) -> CutoffsOfGroup:
    classes = metadata.classes
    if metadata.rule.policy.sets:
        by_class = dict(zip(classes, levels, strict=True))
        chances = {each: round(1 - level, DECIMALS) for each, level in by_class.items() if level}
        too_few = tuple(each for each in classes if each not in chances)
        return CutoffsOfGroup(column, name, chances, None, too_few)
    negative, positive = map(max, levels, metadata.thresholds)
    # Each threshold is set among the patients of the other class.
    at_stake = zip(reversed(classes), levels, metadata.study.targets, strict=True)
    too_few = tuple(each for each, level, target in at_stake if target and not level)
    rule_out = {classes[1]: round(1 - negative, DECIMALS)}
    return CutoffsOfGroup(column, name, rule_out, positive, too_few)
