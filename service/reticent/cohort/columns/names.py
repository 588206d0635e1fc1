"""What a column's name says of it. A name is only ever evidence beside the column's values."""

import re

_ID = re.compile(
    r"\b(?:id|rid|pid|ptid|mrn|identifier|unnamed)\b"
    r"|^(?:patient|pat|pt|subject|subj|record|case|sample|participant|study|hospital|nhs|row)"
    r" ?(?:id|nr|no|num|number|code|code number|names?)?$"
    r"|^(?:nr|no|number|code|index|medical record number|u?subjid|seqn)$"
)
_UNIT = r"(?:time|t|days?|weeks?|wks?|months?|mos?|years?|yrs?|duration|length|len|period)"
_ENDING = r"(?:event|death|dead|died|censor\w*|relapse|recur\w*|progression|conversion|outcome)"
_FOLLOWED = (
    rf"(?:fup?|fol|follow ?up|follow|surv|survival|os|[pdre]fs|dss|obs|observation|{_ENDING})"
)
_FOLLOW_UP = re.compile(
    rf"(?:(?:{_UNIT}|overall|last|total|to|of|in|until) )*{_FOLLOWED}(?: (?:in )?{_UNIT})+"
    rf"|(?:{_UNIT} )+(?:(?:to|of|until|last) )*(?:{_FOLLOWED}|contact)"
    rf"|(?:{_FOLLOWED}|[drsef])(?:time|days|months|years)"
    r"|lenfol|tte|t ?stop|fup?|follow ?up|(?:overall )?survival|os|[pdre]fs"
)
_PERHAPS_FOLLOW_UP = re.compile(
    rf"\b{_UNIT}\b.*\b(?:{_FOLLOWED}|contact|at risk|study)\b"
    rf"|\b(?:{_FOLLOWED}|person)\b.*\b{_UNIT}\b"
    r"|follow ?up|^(?:aval|py(?:ea)?rs?|tt\w+|time\w+)$"
)
_PAST = re.compile(r"\b(?:since|prior|previous|before|ago|expected|predicted|planned)\b")
_TIME = re.compile(rf"{_UNIT}(?: in)?(?: {_UNIT})?")
_STATUS = re.compile(rf"\b(?:{_ENDING}|\w*stat(?:us)?|cens|cnsr|delta|alive|deceased)\b")
_HINDSIGHT = re.compile(
    rf"\b(?:{_ENDING}|ever|final|later|after|post|last|cause|cod|discharge\w*|deceased|alive|surv\w*"
    r"|dx|diagnos\w+|converte[dr]|label|target|class)\b"
)
_NO_EVENT = re.compile(
    r"cnsr|(?<!death )censor|zensiert|free\b|^survival$|^lost\b|^not? (?:event|dead)"
    r"|\b(?:cens|alive|living|survive[ds]|survivor|vital|remission)\b"
)
_SEX = re.compile(r"\b(?:sex|gender|male|female|pregnan\w+)\b")
_AGE = re.compile(r"\bage|age\b|\b(?:alter|edad|idade)\b")
_PERSON = re.compile(r"\b(?:age|sex|gender|race|ethnic\w*|diagnosis|dx|stage)\b")
_OCCASION = re.compile(
    rf"\b(?:{_UNIT}|visit\w*|vis\w*|wave|round|cycle|baseline|bl|site|cent(?:er|re)|hospital|clinic"
    r"|batch|version|study|trial|cohort|protocol|form|source|const\w*|intercept|count|weights?)\b"
)
_NEVER_ZERO = re.compile(
    r"\b(?:age|bmi|mass|weight|height|waist|[sd]?bp|\w*bps|pres|pressure|systolic|diastolic|pulse|hr"
    r"|heart ?rate|temp\w*|glu\w*|plas|insu\w*|skin\w*|triceps|\w*chol\w*|[hl]dl|creat\w*|sodium"
    r"|potassium|albumin|h(?:a?emo\w*|g?b)|platelets?|hba c)\b"
)
_OFTEN_ZERO = re.compile(
    r"\b(?:dos\w+|mg|pack\w*|smok\w*|cig\w*|alcohol|drinks?|units?|count|n|num\w*|cost\w*|income"
    r"|hours?|minutes?|score|size|volume|loss|gain|change|transfus\w*|intake|exposure|onset"
    rf"|percent\w*|pct|at|area|ml|peep|support|flow|rate|{_UNIT})\b"
)


def words(name: str) -> str:
    """Return "os months" for OS_MONTHS or osMonths2."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_id(name: str) -> bool:
    """Whether the whole name says so: "Patient ID" does, and "Age of patient" does not."""
    return bool(_ID.search(words(name)))


def is_follow_up(name: str) -> bool:
    """Such as futime, os_months or "days to death"."""
    return bool(_FOLLOW_UP.fullmatch(words(name)))


def may_be_follow_up(name: str) -> bool:
    """Such as person_years, and also "time to first contact", so its values must tell."""
    perhaps = _PERHAPS_FOLLOW_UP.search(words(name)) and not _PAST.search(words(name))
    return is_follow_up(name) or bool(perhaps)


def is_time(name: str, outcome: str) -> bool:
    """A time and no more, or the time of the outcome: "days", or "stroke_time" beside "stroke"."""
    if re.fullmatch(r"t\W?\d+", name.lower()):  # such as the thyroid's T4
        return False
    own = (word for word in words(name).split() if word not in ("to", *words(outcome).split()))
    return bool(_TIME.fullmatch(" ".join(own)))


def is_start(name: str) -> bool:
    return bool(re.search(r"start|begin|entry|enter|\bfrom\b|^t(?:ime)?$", words(name)))


def is_status(name: str) -> bool:
    """As an outcome that comes with a time is named."""
    return bool(_STATUS.search(words(name)))


def is_hindsight(name: str, outcome: str) -> bool:
    """Such as final_dx, or a name that holds the outcome's."""
    return bool(_HINDSIGHT.search(words(name))) or f" {words(outcome)} " in f" {words(name)} "


def may_flag_no_event(name: str) -> bool:
    """Such as CNSR or alive, where 1 can mean that nothing happened."""
    return bool(_NO_EVENT.search(words(name)))


def is_age(name: str) -> bool:
    return bool(_AGE.search(words(name)))


def is_sex(name: str) -> bool:
    return bool(_SEX.search(words(name)))


def describes_person(name: str) -> bool:
    return bool(_PERSON.search(words(name)))


def describes_occasion(name: str) -> bool:
    """When, where or how a row was recorded."""
    return bool(_OCCASION.search(words(name)))


def is_never_zero(name: str) -> bool:
    """A measurement of the living body, and not a change in one."""
    return bool(_NEVER_ZERO.search(words(name))) and not is_often_zero(name.replace("rate", ""))


def is_often_zero(name: str) -> bool:
    """An amount that many patients have none of, such as a dose."""
    return bool(_OFTEN_ZERO.search(words(name)))
