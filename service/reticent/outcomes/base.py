"""The interface that every kind of outcome implements."""

import re
from dataclasses import dataclass

_SAYS_NOTHING_ALONE = re.compile(r"[-+]?[\d.]+|yes|no|y|n|t|f|true|false|positive|negative", re.I)


@dataclass(frozen=True)
class Outcome:
    classes: tuple[str, str]
    """What an answer can be, in the table's own labels: the negative, then the positive."""
    horizons: tuple[float, ...] = ()
    """In years, the default first. A diagnosis has none."""
    column: str | None = None
    """The column whose values the classes are, if they are a column's."""
    competing: tuple[str, ...] = ()
    """The table's labels for the events that rule the event out."""

    @property
    def horizon(self) -> float | None:
        return self.horizons[0] if self.horizons else None

    @property
    def negative(self) -> str:
        return self.classes[0]

    @property
    def positive(self) -> str:
        """The class that a risk is the chance of."""
        return self.classes[1]

    @property
    def names(self) -> tuple[str, ...]:
        """The classes for a reader: a label such as 1 or T comes with its column, "died = 1"."""
        return tuple(
            f"{self.column} = {label}"
            if self.column and _SAYS_NOTHING_ALONE.fullmatch(label)
            else label
            for label in self.classes
        )

    @property
    def other_name(self) -> str:
        return self.names[0]

    @property
    def event_name(self) -> str:
        return self.names[1]

    @property
    def competing_name(self) -> str:
        """The competing event, by the table's words for it if it has any."""
        words = [label for label in self.competing if not _SAYS_NOTHING_ALONE.fullmatch(label)]
        return f"a competing event ({' or '.join(words)})" if words else "a competing event"
