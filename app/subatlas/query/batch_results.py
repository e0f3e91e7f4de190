"""Conversion between exceptions and the error entries of a batch response."""

from collections.abc import Mapping
from typing import Any

from subatlas.errors import (
    HTTP_STATUS_BY_CODE,
    UnknownName,
    Unsupported,
    create_error_from_status,
    get_error_code,
)
from subatlas.query.responses import BatchResult


def build_error_result(error: UnknownName | Unsupported) -> BatchResult:
    """Return the batch entry for a query that failed with `error`."""
    code = get_error_code(error)
    result = BatchResult(detail=str(error), code=code, status=HTTP_STATUS_BY_CODE[code])
    if isinstance(error, UnknownName) and error.suggestions is not None:
        result["suggestions"] = list(error.suggestions)
    return result


def unwrap_single_result(batch_response: Mapping[str, Any]) -> dict[str, Any]:
    """Return the only entry of `batch_response`, with the `snapshot` id added.

    Raises the error that the entry describes, if its query failed.
    """
    (result,) = batch_response["answers"]
    if "detail" in result:
        suggestions = result.get("suggestions")
        raise create_error_from_status(result["status"], result["detail"], suggestions)
    return {"snapshot": batch_response["snapshot"], **result}
