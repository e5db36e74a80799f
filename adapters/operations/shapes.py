"""Shapes that several operations share."""

from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from timekept.adapters.store.vault import input_json

T = TypeVar("T")
DEFAULT_PAGE, LARGEST_PAGE = 50, 1000
LARGEST_INPUT = 256 * 1024
ID_PATTERN = r"^[A-Za-z0-9_.-]{1,200}$"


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
