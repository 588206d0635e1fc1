"""What a column's name says of it. A name is only ever evidence beside the column's values."""

import re
from collections.abc import Callable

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
_WEIGHT = r"(?:weights?|wts?|wgts?|wght)"
_TIME = re.compile(rf"{_UNIT}(?: in)?(?: {_UNIT})?")


def words(name: str) -> str:
    """Return "os months" for OS_MONTHS or osMonths2."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _says(pattern: str) -> Callable[[str], bool]:
    """Make a test of whether the ``words`` of a name hold a pattern."""
    compiled = re.compile(pattern)
    return lambda name: bool(compiled.search(words(name)))


# The whole name must say so: "Patient ID" does, and "Age of patient" does not.
is_id = _says(
    r"\b(?:id|rid|pid|ptid|mrn|identifier|unnamed)\b"
    r"|^(?:patient|pat|pt|subject|subj|record|case|sample|participant|study|hospital|nhs|row)"
    r" ?(?:id|nr|no|num|number|code|code number|names?)?$"
    r"|^(?:nr|no|number|code|index|medical record number|u?subjid|seqn)$"
)
is_patient_id = _says(
    r"^(?:(?:patient|pat|pt|subject|subj|participant) ?(?:id|identifier|nr|no|num|number)"
    r"|(?:nhs|hospital|medical record) ?(?:nr|no|num|number)|mrn|u?subjid|record id)$"
)
is_row_number = _says(r"^(?:unnamed|index|row ?(?:id|nr|no|num|number)?)$")

_ASSESSMENT = r"(?:visit|vis|assessment|exam|examination|encounter|consultation|evaluation)"
is_as_of = _says(r"^as ?of(?: ?date)?$")
is_assessment_date = _says(
    rf"^(?:{_ASSESSMENT} ?(?:date|datetime|dt)|date (?:of )?(?:{_ASSESSMENT}|seen|assessed)"
    r"|(?:seen|assessed) on)(?: [dmy]+)*$"
)
mentions_date = _says(r"\b(?:date|datetime|datum|fecha|as ?of|(?:vis|visit|exam)date)\b")
dates_another_event = _says(
    rf"birth|geburt|naissance|nasc|nacim|\b(?:dob|born|dod|next|last contact|{_ENDING})\b"
)
is_start = _says(r"start|begin|entry|enter|\bfrom\b|^t(?:ime)?$")
is_age = _says(r"\bage|age\b|\b(?:alter|edad|idade)\b")
is_sex = _says(r"\b(?:sex|gender|male|female|pregnan\w+)\b")
describes_person = _says(r"\b(?:age|sex|gender|race|ethnic\w*|diagnosis|dx|stage)\b")

# The whole name must say so: "Sample weight (mg)" is a specimen's. The last are surveys' own.
is_sampling_weight = _says(
    r"^(?:(?:final|inv(?:erse)?|stabili[sz]ed|norm\w*|adj\w*|post) ?)?(?:"
    r"(?:samp(?:le|ling)?|smpl|survey|svy|design|case|prob(?:ability)?|selection|inclusion|raking"
    r"|propensity(?: score)?|analysis|analytic|freq(?:uency)?|replicate|strat(?:um|a|ification)?"
    rf"|ip[tc]?w?) ?(?:{_WEIGHT}|w)"
    rf"|(?:{_WEIGHT}|w) ?(?:samp(?:le|ling)?|survey|svy|design|ip[tcs]?w)"
    r"|[pf] ?(?:weights?|wgt)|s?ip[tcs]?w"
    r"|wt(?:mec|int|dr|s[a-z]+)(?: yr| d|prp)|wtdrd|wtfa(?: \w+)?|llcpwt|fnlwgt|perwt(?: f)?)$"
)
# Or the body's weight, so its values must tell.
may_be_sampling_weight = _says(
    rf"^(?:(?:final|person|pop|population|base|disc|norm\w*|adj\w*|s) ?)?(?:{_WEIGHT}|w)$"
)

# As an outcome that comes with a time is named.
is_status = _says(rf"\b(?:{_ENDING}|\w*stat(?:us)?|cens|cnsr|delta|alive|deceased)\b")

# Such as CNSR or alive, where 1 can mean that nothing happened.
may_flag_no_event = _says(
    r"cnsr|(?<!death )censor|zensiert|free\b|^survival$|^lost\b|^not? (?:event|dead)"
    r"|\b(?:cens|alive|living|survive[ds]|survivor|vital|remission)\b"
)

# When, where or how a row was recorded.
describes_occasion = _says(
    rf"\b(?:{_UNIT}|visit\w*|vis\w*|wave|round|cycle|baseline|bl|site|cent(?:er|re)|hospital|clinic"
    r"|batch|version|study|trial|cohort|protocol|form|source|const\w*|intercept|count|weights?)\b"
)

# An amount that many patients have none of, such as a dose.
is_often_zero = _says(
    r"\b(?:dos\w+|mg|pack\w*|smok\w*|cig\w*|alcohol|drinks?|units?|count|n|num\w*|cost\w*|income"
    r"|hours?|minutes?|score|size|volume|loss|gain|change|transfus\w*|intake|exposure|onset"
    rf"|percent\w*|pct|at|area|ml|peep|support|flow|rate|{_UNIT})\b"
)

# A number that is counted or measured, and is no code.
is_amount = _says(
    rf"\b(?:{_UNIT}|scores?|points|total|sum|counts?|age|los|dose|size|mmse|moca|visits|admissions)\b"
    r"|^(?:n|nr|num|number|no of) "
)

_measures_the_body = _says(
    r"\b(?:age|bmi|mass|weight|height|waist|[sd]?bp|\w*bps|pres|pressure|systolic|diastolic|pulse|hr"
    r"|heart ?rate|temp\w*|glu\w*|plas|insu\w*|skin\w*|triceps|\w*chol\w*|[hl]dl|creat\w*|sodium"
    r"|potassium|albumin|h(?:a?emo\w*|g?b)|platelets?|hba c)\b"
)
_suggests_follow_up = _says(
    rf"\b{_UNIT}\b.*\b(?:{_FOLLOWED}|contact|at risk|study)\b"
    rf"|\b(?:{_FOLLOWED}|person)\b.*\b{_UNIT}\b"
    r"|follow ?up|^(?:aval|py(?:ea)?rs?|tt\w+|time\w+)$"
)
_looks_back = _says(r"\b(?:since|prior|previous|before|ago|expected|predicted|planned)\b")
_comes_later = _says(
    rf"\b(?:{_ENDING}|ever|final|later|after|post|last|cause|cod|discharge\w*|deceased|alive|surv\w*"
    r"|dx|diagnos\w+|converte[dr]|label|target|class)\b"
)


def is_follow_up(name: str) -> bool:
    """Such as futime, os_months or "days to death"."""
    return bool(_FOLLOW_UP.fullmatch(words(name)))


def may_be_follow_up(name: str) -> bool:
    """Such as person_years, and also "time to first contact", so its values must tell."""
    return is_follow_up(name) or (_suggests_follow_up(name) and not _looks_back(name))


def is_time(name: str, outcome: str) -> bool:
    """A time and no more, or the time of the outcome: "days", or "stroke_time" beside "stroke"."""
    if re.fullmatch(r"t\W?\d+", name.lower()):  # such as the thyroid's T4
        return False
    rest = (word for word in words(name).split() if word not in ("to", *words(outcome).split()))
    return bool(_TIME.fullmatch(" ".join(rest)))


def is_hindsight(name: str, outcome: str) -> bool:
    """Such as final_dx, or a name that holds the outcome's."""
    return _comes_later(name) or f" {words(outcome)} " in f" {words(name)} "


def is_never_zero(name: str) -> bool:
    """A measurement of the living body, and not a change in one."""
    return _measures_the_body(name) and not is_often_zero(name.replace("rate", ""))
