"""Whether a diagnosis, a medicine or a procedure is one of those that a mapping lists."""

import re
from collections.abc import Sequence
from typing import Any

from reticent.ehr.fhir.elements import codes, wordings
from reticent.study.codes import TEXT, Pattern

# Only what stands right beside the word, so that "dementia without agitation" is still dementia.
# A suspicion is not here: where it is in doubt, a patient stays excluded.
_DENIAL_BEFORE = re.compile(
    r"(?<![^\W_])(?:without|w/o|no|not|negative for|free of|risk (?:of|for)|fear of"
    r"|screen(?:ed|ing)? for)(?: (?:a|any|current|evidence of|signs? of|diagnosis of))* $"
)
_DENIAL_AFTER = re.compile(r"[ :,-]+(?:screening|risk|(?:was |is )?(?:ruled out|excluded))\W*$")
_NEARBY = 80


class Concepts:
    def __init__(self, texts: Sequence[str], ignored: Sequence[str]) -> None:
        self._patterns = [Pattern.parse(text) for text in texts]
        self._sought = [p.first.casefold() for p in self._patterns if p.system == TEXT]
        self._ignored = [words.casefold() for words in ignored]

    def cover(self, concept: Any) -> bool:
        if any(pattern.covers(code) for code in codes(concept) for pattern in self._patterns):
            return True
        said = [" ".join(words.casefold().split()) for words in wordings(concept)]
        if any(words in " ".join(said) for words in self._ignored):
            return False
        return any(_affirms(text, words) for text in said for words in self._sought)

    def can_judge(self, concept: Any) -> bool:
        """Whether it has a code in one of the listed systems, or words to go by."""
        systems = {pattern.system for pattern in self._patterns}
        coded = any(code.system in systems for code in codes(concept))
        return coded or bool(self._sought and wordings(concept))


def _affirms(text: str, words: str) -> bool:
    return any(
        not _DENIAL_BEFORE.search(text, max(found.start() - _NEARBY, 0), found.start())
        and not _DENIAL_AFTER.match(text, found.end())
        for found in re.finditer(re.escape(words), text)
    )
