"""The base of the schemas of other programs' result files."""

import math
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from sweep.errors import SweepError, quoted

_LARGEST = 1e15


def _number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError("a number") from None
    if math.isnan(number) or number == math.inf:
        return 0.0
    if number and not 1 / _LARGEST <= number <= _LARGEST:
        raise ValueError(f"0, or from {1 / _LARGEST:g} to {_LARGEST:g}")
    return number


Number = Annotated[float, BeforeValidator(_number)]
"""0 where a client writes NaN or infinity, which is how it says "none" or "no limit"."""

Text = Annotated[str, BeforeValidator(lambda text: text.strip() if isinstance(text, str) else "")]


class Fields(BaseModel):
    """Unknown keys are passed over, and a key that is null has its default."""

    model_config = ConfigDict(frozen=True, protected_namespaces=(), defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def read(cls, document: object) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            fault = error.errors()[0]
        key, mend = ".".join(map(str, fault["loc"])), "Give the file as the client wrote it."
        if fault["type"] == "missing":
            raise SweepError(f"{key} is missing. {mend}")
        expected = fault["msg"].removeprefix("Value error, ").removeprefix("Input should be ")
        expected = expected.partition(" or instance of")[0]
        raise SweepError(f"{key} is {quoted(fault['input'])}, and should be {expected}. {mend}")
