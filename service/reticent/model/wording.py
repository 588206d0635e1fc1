"""A model's metadata as the names and plain facts that ``reticent.wording`` speaks from."""

from reticent.classifiers import REGISTRY
from reticent.model.metadata import Metadata
from reticent.schemas.predictions import Names
from reticent.schemas.thresholds import Thresholds
from reticent.study.fhir import FhirMapping
from reticent.wording import names
from reticent.wording.facts import Facts
from reticent.wording.numbers import within


def facts_of(metadata: Metadata, at: Thresholds, mapping: FhirMapping | None = None) -> Facts:
    """A site's ``mapping`` may have other words for the outcome than the study's."""
    rule, outcome, mapping = metadata.rule, metadata.outcome, mapping or metadata.study.fhir
    labels, first = outcome.classes, metadata.validation[0]
    classes = dict(zip(labels, outcome.names, strict=True))
    statements, several = mapping.statements(labels) if mapping else None, rule.policy.sets
    event, present = outcome.event_name, " at present" if mapping else ""
    if several:  # the study's words name the classes, since a set of them must be spelt out
        classes |= {label: words.rstrip(".") for label, words in (statements or {}).items()}
        event, present = (outcome.column or "class").replace("_", " "), ""
    answers, calls = names.answer_names(classes, at), classes
    if mapping and statements and not several:
        # "Likely to progress" is an answer. What happens to a patient is the outcome, or not.
        classes = dict(zip(labels, (f"no {mapping.outcome}", mapping.outcome), strict=True))
        answers |= names.stated_answers(statements, at)
        calls = {label: f'"{answers[label]}"' for label in labels}
    sets = metadata.sets if at == metadata.thresholds else None
    return Facts(
        names=Names(
            event=mapping.outcome if mapping else event,
            within=within(outcome.horizon) or present,
            classes=classes,
            answers=answers,
            calls=calls,
            reasons=names.REASONS,
            thresholds=names.thresholds_text(list(classes.values()), at),
            features={column.name: names.feature_label(column) for column in metadata.columns},
            pairs={
                str(pair): names.pair_name(REGISTRY[pair.classifier].label, pair.method)
                for pair in rule.pairs
            },
        ),
        competing=outcome.competing_name,
        statements=statements,
        columns={column.name: column for column in metadata.columns},
        thresholds=at,
        cutoffs=at.cutoffs if rule.policy.cutoffs else None,
        estimate=rule.policy.estimate,
        by_risk=rule.policy.decides_by == "risk",
        ignores_dissent=rule.policy.decides_by == "votes" and not rule.policy.abstains_on_conflict,
        averages_gaps=rule.policy.gaps == "averaged",
        validation={label: metadata.figures_for(at, n) for n, label in enumerate(labels)},
        withheld=tuple(label for n, label in enumerate(labels) if rule.withholds(n, at[n])),
        cases=sum(first.unanswered.values()) + first.overall.answered,
        weighted=metadata.is_weighted,
        sampled=metadata.sampled,
        population=metadata.population,
        ranges=metadata.ranges or {},
        uses_history=metadata.history is not None,
        several=several,
        ordered=outcome.ordered,
        sensitivity=metadata.study.sensitivity if several else None,
        coverage=sets.coverage.value if sets else None,
    )


def class_names(metadata: Metadata) -> list[str]:
    return list(facts_of(metadata, metadata.thresholds).names.classes.values())
