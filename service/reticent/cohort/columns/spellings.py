"""Categories that are spelt in several ways, or that may be no categories at all."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

from reticent.schemas.notices import Notice
from reticent.text import fold_value
from reticent.wording.notices import table_notices

YES = frozenset({"yes", "y", "true", "t", "1", "ja", "oui", "si", "s\u00ed", "checked"})
NO = frozenset({"no", "n", "false", "f", "0", "nein", "non", "unchecked"})
_PAIRS = (
    (YES, NO),
    (
        frozenset({"male", "m", "man", "m\u00e4nnlich"}),
        frozenset({"female", "f", "woman", "w", "weiblich"}),
    ),
    (frozenset({"positive", "pos", "+"}), frozenset({"negative", "neg", "-"})),
)
_NOT_RECORDED = re.compile(
    r"unknown|unk|missing|n\.? ?[ad]\.?|n/d|k\.? ?a\.?|\?\?+|--+|refused|don.?t know|#+"
    r"|not (?:known|recorded|done|available|stated|reported|assessed|specified|asked|answered)"
    r"|-?99+|-9|declined|no answer|nat|[(<]null[)>]|#\S+[!?]|#n/\w|err:\d+"
)
_JOINTS = re.compile(r"(?<=[^\W\d])[-_ ]+(?=[^\W\d])|\.$")
_GENOTYPE = re.compile(r"(?:([a-z])/?\1){1,3}")
_TWO_CAPITALS = re.compile("[A-Z]{2}")


def usual_spellings(texts: Iterable[str]) -> dict[str, str]:
    """Map each folded value to the way it is most often written."""
    spellings: dict[str, str] = {}
    for text, _ in Counter(texts).most_common():
        spellings.setdefault(fold_value(text), text)
    return spellings


def synonyms(counts: Counter[str]) -> dict[str, str]:
    """If a column only says yes and no, or the like, map each rarer word to the commonest."""
    if len(counts) > 40:
        return {}
    keys = {fold_value(text): text for text, _ in reversed(counts.most_common())}
    for pair in _PAIRS:
        if keys.keys() <= pair[0] | pair[1]:
            sides = ([keys[key] for key in reversed(keys) if key in side] for side in pair)
            ranked = [sorted(side, key=lambda t: (not t.isalpha(), -counts[t])) for side in sides]
            return {text: side[0] for side in ranked for text in side[1:]}
    return {}


def is_stock_word(text: str) -> bool:
    """Such as yes, male or negative."""
    return any(fold_value(text) in side for pair in _PAIRS for side in pair)


def are_genotypes(texts: Collection[str]) -> bool:
    """Such as AA, Aa and aa, where the case is the meaning."""
    mixed = any(not (text.isupper() or text.islower()) for text in texts)
    return mixed and all(_GENOTYPE.fullmatch(text.lower()) for text in texts)


def not_recorded(words: Collection[str]) -> list[str]:
    """Those of a column's words that say there is no value. A dash does, unless beside a plus."""
    signs = any("+" in word for word in words)
    return [w for w in words if _NOT_RECORDED.fullmatch(fold_value(w)) or (w == "-" and not signs)]


def doubts(
    name: str, counts: Counter[str], categories: Collection[str], gaps: Counter[str]
) -> list[Notice]:
    """Warnings about categories that were read from cells. ``gaps`` are the other cells."""
    notices, keys = [], {fold_value(text): text for text in categories}
    # A slip is rare. Spellings that are each common may be different things, such as genotypes.
    common = [text for text, n in counts.items() if n >= max(5, counts.total() / 20)]
    uses = Counter(map(fold_value, common))
    if merged := sorted(text for text in common if uses[fold_value(text)] > 1):
        notices.append(table_notices.categories_merged(name, merged))
    if similar := alike(keys.keys()):
        notices.append(table_notices.mixed_spellings(name, [keys[key] for key in similar]))
    if words := not_recorded(categories):
        notices.append(table_notices.missing_as_category(name, words))
    codes = all(map(_TWO_CAPITALS.fullmatch, categories)) and not keys.keys() <= YES | NO
    if gaps["NA"] and (codes or gaps[""]):  # whoever leaves gaps empty may mean more by NA
        notices.append(table_notices.missing_or_category(name, gaps["NA"]))
    return notices


def alike(keys: Collection[str]) -> list[str]:
    """Those folded values that differ only in their joints, or are stock words for one thing."""
    joined = Counter(_JOINTS.sub("", key) for key in keys)
    found = {key for key in keys if joined[_JOINTS.sub("", key)] > 1}
    for pair in _PAIRS:
        sides = [side.intersection(keys) for side in pair]
        if all(sides):  # or T and Y would be taken for yes among other letters
            found.update(key for side in sides if len(side) > 1 for key in side)
    # Two bare letters or digits, such as the T and Y of amino acids, prove nothing.
    words = any(len(key) > 1 for key in found)
    if words and {"1", "2"} & set(keys) and found:
        found.update({"0", "1", "2"}.intersection(keys))
    return sorted(found) if words else []
