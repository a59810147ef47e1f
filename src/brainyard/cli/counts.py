"""The type of flags that take a large whole number."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter, Token

from brainyard.core.spelling import GROUPED_NUMBER, grouping_advice


def _count(_: object, tokens: Sequence[Token]) -> float:
    """Reads it as a float, so that 5e5 may be written."""
    if GROUPED_NUMBER.fullmatch(text := tokens[0].value):
        raise ValueError(grouping_advice(text))
    return float(text)


Count = Annotated[float | None, Parameter(converter=_count)]
