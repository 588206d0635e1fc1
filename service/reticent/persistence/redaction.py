"""Hiding the categories that identify patients, in models of formats 1 and 2.

Those kept every category of their table, even a note that one patient had. Each such text gives
way to a placeholder. It is still read as before, so that the model gives the same answers.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from reticent.cohort.checks.screening import FEW_PATIENTS, not_quoting
from reticent.cohort.columns.spellings import is_stock_word
from reticent.model.metadata import Metadata
from reticent.model.trained import TrainedModel
from reticent.schemas.features import Column
from reticent.schemas.publication import Equation

_Value = TypeVar("_Value")

_STATUSES = (  # in place of a list of them all
    "A status that may rule the event out, as death does, was read as censoring, so risks may be "
    "too high. Train again, and name it with --competing."
)

Placeholders = Mapping[str, Mapping[str, str]]
"""By feature, then by the text that must not be shown."""


def redacted(model: TrainedModel) -> TrainedModel:
    placeholders = {}
    for position, column in enumerate(model.metadata.columns):
        if not column.declared and (rare := _rare(model, position)):
            placeholders[column.name] = {t: f"(withheld {n})" for n, t in enumerate(rare, start=1)}
    return TrainedModel(_metadata(model.metadata, placeholders), model.predictor)


def _rare(model: TrainedModel, position: int) -> list[str]:
    """No counts were stored, but the encoder's centres are each category's share of the rows."""
    metadata, encoder = model.metadata, model.predictor.encoder
    categories, encoded = metadata.columns[position].categories, encoder.sources == position
    shares = np.zeros(len(categories))  # which stay, for a feature that selection left out
    shares[encoder.levels[encoded]] = encoder.centres[encoded]
    if len(categories) == 2 and encoded.any():
        shares[1 - encoder.levels[encoded][0]] = 1 - shares.sum()
    rare = shares * metadata.fitted_patients < FEW_PATIENTS + 0.5
    # Gaps were counted with the commonest category, so in an empty column it only looks common.
    # The guard allows a tenth of the features more than the gaps that patients usually had.
    usual_gaps = model.predictor.guards.most_missing - max(1, encoder.used.sum() // 10)
    if rare.sum() == len(rare) - 1 and (usual_gaps > 0 or encoder.used.sum() < 3):
        rare[:] = True
    return [
        text for text, few in zip(categories, rare, strict=True) if few and not is_stock_word(text)
    ]


def _metadata(metadata: Metadata, placeholders: Placeholders) -> Metadata:
    notices = [
        replace(notice, message=_STATUSES) if notice.code == "doubtful_censoring" else notice
        for notice in metadata.notices
    ]
    for name, hidden in placeholders.items():
        notices = not_quoting(notices, name, hidden)
    references = []
    for reference in metadata.references:
        fields = {n: _shown(v, placeholders.get(n, {})) for n, v in reference.features.items()}
        references.append(reference.model_copy(update={"features": fields}))
    return metadata.model_copy(
        update={
            "columns": tuple(_column(c, placeholders.get(c.name, {})) for c in metadata.columns),
            "notices": tuple(notices),
            "references": tuple(references),
            "equations": tuple(_equation(each, placeholders) for each in metadata.equations),
            "others": tuple(_metadata(other, placeholders) for other in metadata.others),
        }
    )


def _column(column: Column, hidden: Mapping[str, str]) -> Column:
    return column.changed(
        categories=[hidden.get(text, text) for text in column.categories],
        recode={text: to for text, to in column.recode.items() if to not in hidden},
        withheld={text: hidden[to] for text, to in column.recode.items() if to in hidden}
        | dict(hidden),
    )


def _equation(equation: Equation, placeholders: Placeholders) -> Equation:
    terms = []
    for term in equation.terms:
        hidden = placeholders.get(term.feature, {})
        terms.append(
            replace(
                term, category=_shown(term.category, hidden), typical=_shown(term.typical, hidden)
            )
        )
    return replace(equation, terms=tuple(terms))


def _shown(value: _Value, hidden: Mapping[str, str]) -> _Value | str:
    return hidden.get(value, value) if isinstance(value, str) else value
