"""Schemas that several use cases share."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from timekept.application.ports.secrets import Vault
from timekept.application.store.inputs import input_json

T = TypeVar("T")
DEFAULT_PAGE, MAX_PAGE = 50, 1000
_MAX_PAGE_BYTES = 8 << 20
MAX_INPUT = 256 * 1024
ID_PATTERN = r"^[A-Za-z0-9_.-]{1,200}$"
URL_PATTERN = r"^[^\x00-\x20]*$"
VERSION_PATTERN = r"^[^\x00-\x1f]*$"
API_KEY_PATTERN = r"^[\x20-\x7e]+$"
MAX_MESSAGE = 4000


def encrypted(text: object, vault: Vault) -> str | None:
    """An agent's free text can echo a job input, so it is kept as secret as one."""
    return vault.encrypt_text(text[:MAX_MESSAGE]) if text and isinstance(text, str) else None


def count_that_fits(sizes: Iterable[int]) -> int:
    """How many of these stored items go in one page, so that large ones cannot fill the memory."""
    return max(1, sum(total <= _MAX_PAGE_BYTES for total in accumulate(sizes)))


def _within_the_input_limit(input: dict[str, Any]) -> dict[str, Any]:
    try:
        size = len(input_json(input))
    except (ValueError, TypeError):
        raise ValueError("must be plain JSON, with numbers of finite size") from None
    if size > MAX_INPUT:
        raise ValueError(f"is {size:,} bytes, over the limit of 256 KiB")
    return input


JobInput = Annotated[dict[str, Any], AfterValidator(_within_the_input_limit)]
Count = Annotated[int, Field(ge=1, le=MAX_PAGE, strict=True)]


class Resource(BaseModel):
    model_config = ConfigDict(from_attributes=True, json_schema_serialization_defaults_required=True)


class Listing(Resource, Generic[T]):
    items: list[T]
    next: str | None = None
