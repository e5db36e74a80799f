"""Shapes that several operations share."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from timekept.adapters.store.vault import input_json

T = TypeVar("T")
DEFAULT_PAGE, LARGEST_PAGE = 50, 1000
_LARGEST_PAGE_BYTES = 8 << 20
LARGEST_INPUT = 256 * 1024
ID_PATTERN = r"^[A-Za-z0-9_.-]{1,200}$"


def count_that_fits(sizes: Iterable[int]) -> int:
    """How many of these stored items go in one page, so that large ones cannot fill the memory."""
    return max(1, sum(total <= _LARGEST_PAGE_BYTES for total in accumulate(sizes)))


def _within_the_input_limit(input: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(input_json(input))
    except (ValueError, TypeError):
        raise ValueError("must be plain JSON, with numbers of finite size") from None
    if size > LARGEST_INPUT:
        raise ValueError(f"is {size:,} bytes, over the limit of 256 KiB")
    return input


JobInput = Annotated[dict[str, Any], AfterValidator(_within_the_input_limit)]
Count = Annotated[int, Field(ge=1, le=LARGEST_PAGE, strict=True)]


class Resource(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class Listing(Resource, Generic[T]):
    items: list[T]
    next: str | None = None
