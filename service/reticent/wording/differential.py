"""An answer among several classes: which are still possible, and with what chance."""

import math
from collections.abc import Mapping, Sequence

from reticent.schemas.predictions import Listing, Prediction, Row, Sentence
from reticent.wording.facts import Facts
from reticent.wording.names import REASONS, either
from reticent.wording.numbers import percent, threshold_text

ALL_POSSIBLE = "Every class is still possible."


def possible_name(facts: Facts, possible: Sequence[str]) -> str:
    """Return "AD", "AD or LBD", "AD, LBD or 4 others", or for stages "MCI to dementia"."""
    names = facts.names.classes
    if facts.ordered and len(possible) > 1:
        first, *_, last = (name for label, name in names.items() if label in possible)
        return f"{first} to {last}"
    return either([names[label] for label in possible])


def possible_chance(facts: Facts, chances: Mapping[str, float], possible: Sequence[str]) -> str:
    """That the patient is of one of these classes, of which the likeliest comes first."""
    return _chance(facts, possible[0], sum(chances[label] for label in possible))


def headline(facts: Facts, prediction: Prediction) -> Sentence | None:
    """None unless the classes are narrowed down, by chances that validation did not refute."""
    chances, possible = _shown(prediction)
    if len(possible) == len(chances):
        return None
    when, chance = _when(facts), possible_chance(facts, chances, possible)
    return Sentence("", possible_name(facts, possible), f"{when}: {chance}")


def undecided(facts: Facts, prediction: Prediction) -> list[Sentence]:
    """For a patient with several possible classes: the headline, what it means, and why."""
    chances, (likeliest, *others) = _shown(prediction)
    names, level = facts.names.classes, _level(facts, likeliest)
    why = f"The likeliest is {names[likeliest]}, at {_chance(facts, likeliest, chances[likeliest])}"
    if chances[likeliest] < level:
        why += f", which is short of the threshold of {threshold_text(level)}."
    else:
        kept = either([names[label] for label in others], "and")
        why += f", which reaches the threshold of {threshold_text(level)}. But {kept} "
        why += (
            f"{'stays' if len(others) == 1 else 'stay'} possible, so that no class is often missed."
        )
    if narrowed := headline(facts, prediction):
        lead = Sentence("", "Unpredictable", ": the model cannot tell which of these it is.")
        return [narrowed, lead, Sentence(why, "")]
    title = Sentence("", "Unpredictable", f": {REASONS['below_threshold']}")
    return [title, cannot_tell(facts), Sentence(why, "")]


def cannot_tell(facts: Facts) -> Sentence:
    return Sentence(f"The model cannot tell this patient's class{_when(facts)}. ", ALL_POSSIBLE)


def chances_note(facts: Facts, prediction: Prediction) -> str:
    chances, possible = _shown(prediction)
    if not chances:
        return "The model gives this patient no chances."
    said = []
    if len(possible) < len(chances):
        said.append("A class that is left out is less likely, but not impossible.")
    if facts.sensitivity:
        said.append(
            f"On average, each class stays possible for at least {100 * facts.sensitivity:g}% of "
            "the patients who are in it, however rare it is."
        )
    elif said:
        said.append("A rare one is left out more often than a common one.")
    return " ".join(said) or "It takes every class to reach the threshold."


def chances_in_a_line(facts: Facts, prediction: Prediction) -> str | None:
    chances, possible = _shown(prediction)
    each = (f"{facts.names.classes[c]}, {_chance(facts, c, chances[c])}" for c in possible)
    return f"Still possible: {'; '.join(each)}." if possible else None


def listing(facts: Facts, prediction: Prediction) -> Listing | None:
    chances, possible = _shown(prediction)
    if not chances:
        return None
    rows = []
    for label in sorted(facts.names.classes, key=lambda label: -chances[label]):
        name, chance = facts.names.classes[label], _chance(facts, label, chances[label])
        state = "Possible" if label in possible else "Less likely"
        rows.append(Row([name, chance, state], f"{name}: {chance} ({state.lower()})."))
    headings = ["Stage" if facts.ordered else "Class", "Chance", "Standing"]
    return Listing(title(facts), None, headings, rows)


def title(facts: Facts) -> str:
    return f"Chance of each {'stage' if facts.ordered else 'class'}{_when(facts)}"


def _shown(prediction: Prediction) -> tuple[Mapping[str, float], Sequence[str]]:
    """A chance that validation refuted is not put into words."""
    if prediction.reason == "class_withheld":
        return {}, []
    return prediction.probabilities or {}, prediction.possible_classes or []


def _when(facts: Facts) -> str:
    return facts.names.within.replace("within", "at")


def _level(facts: Facts, label: str) -> float:
    return facts.thresholds[list(facts.names.classes).index(label)]


def _chance(facts: Facts, label: str, chance: float) -> str:
    """With a decimal where a chance that is short of its threshold would seem to reach it."""
    level = _level(facts, label)
    if 0.01 <= round(chance, 9) < level <= round(chance, 2):
        return f"{math.floor(1000 * chance) / 10:.1f}%"
    return percent(chance)
