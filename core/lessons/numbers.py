"""Numbers as people type them: `1,024`, `1 024`, `−11,5`, `2 MiB`, `1.2M`, `19 operators`."""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from ..support.text import without_invisibles

# Each unit, in lower case and singular, with all that people mean by it.
Units = dict[str, tuple[float, ...]]

_PREFIXES = [
    ("k", "kilo", "kibi", "thousand"),
    ("m", "mega", "mebi", "million"),
    ("g", "giga", "gibi", "billion"),
    ("t", "tera", "tebi", "trillion"),
]
BYTE_UNITS: Units = {"b": (1,), "byte": (1,), "bit": (1 / 8,)}
COUNT_UNITS: Units = {}
for _power, (_letter, _decimal, _binary, _word) in enumerate(_PREFIXES, start=1):
    _two, _ten = 1024**_power, 1000**_power
    BYTE_UNITS |= dict.fromkeys((f"{_letter}ib", f"{_binary}byte"), (_two,))
    BYTE_UNITS |= dict.fromkeys((_letter, f"{_letter}b", f"{_decimal}byte"), (_two, _ten))
    COUNT_UNITS |= dict.fromkeys((_letter, _word, f"{_letter}flop", f"{_decimal}flop"), (_ten,))

_NUMBER = re.compile(
    r"(?:about |[a-z]+ ?=|[=≈~≤]|<=)? ?\[?(?P<sign>[-+]?) ?"
    r"(?P<digits>[.,]?\d(?:[\d.,'’_ ]*\d)?)\.?(?P<exponent>e[-+]?\d{1,2})?"
    r"(?: ?/ ?(?P<divisor>[1-9]\d*))? ?(?P<unit>[a-z%×]*)[a-z/ .\]]*",
)
_LONGEST = 80
# The decimal point, and a pattern for what stands before it, in thousands or not.
_STYLES = [
    (point, rf"\d*|[1-9]\d{{0,2}}([{other}'’_ ]\d{{3}})+")
    for point, other in ((".", ","), (",", "."))
]


class Reading(NamedTuple):
    value: float
    rounding: float  # half of its last digit; 0 for a whole number with no prefix


def for_scripts() -> dict[str, object]:
    """The patterns, with which assets/web/page/answers.js reads a number on a lesson's page."""
    return {"number": _NUMBER.pattern.replace("(?P<", "(?<"), "styles": _STYLES}


def plain_answer(text: str) -> str:
    """In lower case, with ordinary spaces, digits and minus signs."""
    text = unicodedata.normalize("NFKC", without_invisibles(text)).lower()
    return " ".join(re.sub("[−–—]", "-", text).split())


def unit_key(unit: str) -> str:
    return unit.lower().removesuffix("s")


def read_number(text: str, units: Units, usual: str = "") -> list[Reading]:
    """All that it can mean, since `1,024` and `1 MB` mean two things. Empty if it is no number.

    `usual` is the unit of a number that has none. Any other word is a noun, as in `3 nodes`.
    """
    if len(text) > _LONGEST or not (found := _NUMBER.fullmatch(plain_answer(text))):
        return []
    factors = units.get(unit_key(found["unit"])) or units.get(unit_key(usual), (1,))
    readings = []
    for digits in _without_grouping(found["digits"]):
        number = Decimal(found["sign"] + digits + (found["exponent"] or ""))
        last_digit, divisor = 10.0 ** int(number.as_tuple().exponent), int(found["divisor"] or 1)
        for factor in factors:
            is_exact = last_digit * factor == 1 or found["divisor"]
            rounding = 0 if is_exact else last_digit * factor / 2
            readings.append(Reading(float(number) * factor / divisor, rounding))
    return readings


def _without_grouping(digits: str) -> list[str]:
    spellings = []
    for point, whole_pattern in _STYLES:
        whole, _, fraction = digits.partition(point)
        if re.fullmatch(whole_pattern, whole) and re.fullmatch(r"\d*", fraction):
            spellings.append(re.sub(r"\D", "", whole) + "." + fraction)
    return spellings
