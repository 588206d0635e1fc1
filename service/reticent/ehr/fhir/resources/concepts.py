"""Whether a diagnosis, a medicine or a procedure is one of those that a mapping lists."""

import re
from collections.abc import Sequence
from typing import Any

from reticent.ehr.fhir.resources.elements import codes, wordings
from reticent.study.codes import TEXT, Pattern

# Only what stands right beside the word, so that "dementia without agitation" is still dementia.
# A suspicion is not here: where it is in doubt, a patient stays excluded.
_DENIAL_BEFORE = re.compile(
    r"(?<![^\W_])(?:without|w/o|no|not|negative for|free of|risk (?:of|for)|fear of"
    r"|denies|screen(?:ed|ing)? for)"
    r"(?: (?:a|any|current|known|(?:evidence|signs?|diagnosis|history) of))* $"
)
_DENIAL_AFTER = re.compile(
    r"[ :,-]+(?:screening|risk|(?:was |is )?(?:ruled out|excluded))"
    r"(?: test| assessment)?(?: \(procedure\))?\W*$"
)
_WITH_RELATIVES = re.compile(r"(?: with| and|;) (?:a |positive |strong )*family history.*")
_HEDGE = re.compile(
    r"\?|\b(?:suspect|suspicion|possibl|probabl|question|rule[ -]out|r/o\b|borderline"
    r"|screen|risk|family|fhx?\b|mother|father|sister|brother)"
)
_WEAKENED = re.compile(r"\b(?:no|not|without|w/o|denies|negative)\b|(?:[^\W_]|\b(?:pre|non)[ -])$")
# Of the whole wording, so that "high-risk myeloma" and "dementia without agitation" stand.
_NOT_DIAGNOSED = re.compile(
    r"^\W*(?:no|not(?! otherwise)|denies|negative for|suspected|suspicion|possible|question"
    r"|rule[ -]out|r/o|(?:at )?risk (?:of|for)|screening|family history|fhx?)\b"
    r"|^\?|(?:\?|\b(?:ruled out|excluded|suspected|unconfirmed|not confirmed))\W*$"
)
_NEARBY = 80


class Concepts:
    def __init__(self, texts: Sequence[str], ignored: Sequence[str]) -> None:
        self._patterns = [Pattern.parse(text) for text in texts]
        self._sought = [p.first.casefold() for p in self._patterns if p.system == TEXT]
        self._ignored = [words.casefold() for words in ignored]

    def cover(self, concept: Any) -> bool:
        """Whether it is, or may be, one of them. That is enough to exclude a patient."""
        return self._has_code(concept) or bool(self._mentions(concept))

    def establish(self, concept: Any) -> bool:
        """Whether it surely is one, which "prediabetes" and "suspected diabetes" are not."""
        return self._has_code(concept) or any(
            not (_HEDGE.search(text) or _WEAKENED.search(text, max(start - _NEARBY, 0), start))
            for text, start in self._mentions(concept)
        )

    def confirm(self, concept: Any) -> bool:
        """Whether it was diagnosed. A listed code is often put on a suspicion too, with words."""
        if not self.establish(concept):
            return False
        said = self._said(concept)
        return bool(said or not wordings(concept)) and not any(map(_NOT_DIAGNOSED.search, said))

    def can_judge(self, concept: Any) -> bool:
        """Whether it has a code in one of the listed systems, or words to go by."""
        systems = {pattern.system for pattern in self._patterns}
        coded = any(code.system in systems for code in codes(concept))
        return coded or bool(self._sought and wordings(concept))

    def _has_code(self, concept: Any) -> bool:
        return any(pattern.covers(code) for code in codes(concept) for pattern in self._patterns)

    def _mentions(self, concept: Any) -> list[tuple[str, int]]:
        """Return each wording, with the place where it first affirms any of the words sought."""
        said = self._said(concept)
        places = ((text, _affirmed_at(text, words)) for text in said for words in self._sought)
        return [(text, start) for text, start in places if start is not None]

    def _said(self, concept: Any) -> list[str]:
        """Return its wordings, or none if they hold words that are ignored."""
        said = [" ".join(words.casefold().split()) for words in wordings(concept)]
        # In "dementia with a family history of it", the first part is about the patient.
        if "family history" in self._ignored:
            said = [_WITH_RELATIVES.sub("", text) for text in said]
        return [] if any(words in " ".join(said) for words in self._ignored) else said


def _affirmed_at(text: str, words: str) -> int | None:
    for found in re.finditer(re.escape(words), text):
        before = _DENIAL_BEFORE.search(text, max(found.start() - _NEARBY, 0), found.start())
        if not (before or _DENIAL_AFTER.match(text, found.end())):
            return found.start()
    return None
