"""Values as people write them."""

import re

TRUTH_WORDS = {"yes": True, "on": True, "no": False, "off": False}
# 500.000 is five hundred, or in much of the world half a million.
AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}\.000")
GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \xa0\u202f]\d{3})+")


def meaning_of(word: str) -> bool | str | None:
    """The value of a word that has no quotes, where nothing says which type is wanted."""
    return None if word == "None" else TRUTH_WORDS.get(word.lower(), word)


def grouping_advice(number: str) -> str:
    """How to rewrite a number that matches `GROUPED_NUMBER`."""
    digits = re.sub(r"[^-\d]", "", number)
    if AMBIGUOUS_NUMBER.fullmatch(number):
        small = number.removesuffix(".000")
        return f"{number} is ambiguous, as the point may separate thousands. Write {digits} or {small}."
    return f"{number} is not a whole number. If its digits are grouped in thousands, write {digits}."
