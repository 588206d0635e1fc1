"""What the service says of a saved model."""

from dataclasses import replace

from reticent.model.population import cutoffs_by_group, prevalence_of
from reticent.model.wording import facts_of
from reticent.persistence.site_secrets import is_sealed
from reticent.persistence.storage import SavedModel
from reticent.schemas.models import Lineage, ModelDetail, ModelSummary, Version, VersionList
from reticent.schemas.predictions import Source
from reticent.serving.notices import served
from reticent.wording.labels import in_words, reworded


def describe(whole: SavedModel, horizon: float | None = None) -> ModelDetail:
    saved = whole.at(horizon)
    metadata, mapping = saved.model.metadata, saved.model.metadata.study.fhir
    facts = facts_of(metadata, metadata.thresholds)
    if lineage := metadata.lineage:
        basis = lineage.basis if is_sealed(lineage.basis) else ""  # or it could confirm a guess
        lineage = Lineage(parent=lineage.parent, basis=basis, check=in_words(lineage.check, facts))
    return ModelDetail(
        **summarise(saved).model_dump(exclude={"horizons"}),
        horizons=whole.model.metadata.study.horizons,
        population=metadata.study.population,
        prevalence=prevalence_of(metadata),
        intended_use=metadata.study.intended_use,
        target=metadata.study.target,
        outcome=mapping.outcome if mapping else None,
        wording=dict(facts.statements or {}),
        ordered=metadata.outcome.ordered,
        sensitivity=metadata.study.sensitivity,
        names=facts.names,
        estimate=facts.estimate,
        cutoffs=facts.cutoffs is not None,
        weighted=facts.weighted,
        censored=metadata.is_censored,
        horizon=metadata.study.years_ahead,
        incidence=metadata.incidence,
        lineage=lineage,
        recalibration=metadata.recalibration,
        framework=metadata.study.framework,
        mondrian=metadata.study.mondrian,
        pairs=[Source(*pair) for pair in metadata.rule.pairs],
        features=metadata.columns,
        examples=[each.features for each in metadata.references if each.reason != "missing_data"],
        history=metadata.history,
        unused=metadata.unused,
        guarantee=saved.model.guarantee(metadata.thresholds),
        most_missing=saved.model.predictor.guards.most_missing,
        highest_estimate=metadata.highest_estimate,
        patients=metadata.patients,
        rows=metadata.rows,
        validation=metadata.headline,
        withheld_from=metadata.withheld_from,
        zones=metadata.zones,
        sets=metadata.sets,
        groups=metadata.groups,
        group_cutoffs=cutoffs_by_group(metadata),
        blends=metadata.rule.policy.decides_by == "risk",
        warnings=tuple(reworded(notice, facts) for notice in served(metadata.notices)),
        seed=metadata.study.seed,
        libraries=metadata.libraries,
    )


def describe_versions(current: SavedModel, versions: list[Version]) -> VersionList:
    facts = facts_of(current.model.metadata, current.model.metadata.thresholds)
    return VersionList(
        [replace(each, check=each.check and in_words(each.check, facts)) for each in versions]
    )


def summarise(saved: SavedModel) -> ModelSummary:
    metadata = saved.model.metadata
    return ModelSummary(
        name=saved.name,
        version=saved.version,
        created=saved.created,
        description=metadata.study.description,
        simulated=metadata.study.simulated,
        classes=metadata.classes,
        positive_class=metadata.outcome.positive_class,
        rule=metadata.rule.name,
        threshold=metadata.thresholds.common,
        thresholds=metadata.thresholds.by_class(metadata.classes),
        horizons=metadata.study.horizons,
    )
