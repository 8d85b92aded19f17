"""Rewrites error messages for the review page, whose user has typed no command and knows none of the API's fields."""

import re
from collections.abc import Mapping
from typing import Any

_OPTION = r"(?<![^\s(`])--[a-z][a-z-]+"
# What a user of the page can do in place of giving an option.
_ADVICE = {
    "--photos": "Drop the file on this page. For many photos, restart crackgauge and name their new folder.",
    "--model": "Restart crackgauge and name the model's new folder.",
}
_FIELD_NAMES = {
    "distance_mm": "The length in mm",
    "width_mm": "The width in mm",
    "height_mm": "The length in mm",
    "mm_per_px": "The size of a pixel in mm",
    "points": "The line",
    "polygon": "The outline",
    "element": "The element's name",
    "name": "The name",
    "note": "The note",
    "recommendation": "The recommendation",
    "reason": "The reason",
}
_RULES = {
    "greater_than": "must be above {gt:g}",
    "less_than_equal": "must be at most {le:,.0f}",
    "too_short": "needs at least {min_length} points",
    "too_long": "may have at most {max_length:,} points",
    "string_too_short": "cannot be empty",
    "string_too_long": "may have at most {max_length} characters",
}


def without_options(message: str) -> str:
    """Rewrite a command-line error message for the review page, replacing each --option and the advice about it."""
    message = re.sub(rf"{_OPTION}: | \({_OPTION}\)", "", message)
    first, *others = re.split(r"(?<=\.) (?=[A-Z])", message)
    sentences = [re.sub(_OPTION, lambda option: f"the {option[0][2:].replace('-', ' ')}", first)]
    for sentence in others:
        option = re.search(_OPTION, sentence)
        sentences.append(_ADVICE.get(option[0], "") if option else sentence)
    return " ".join(filter(None, sentences))


def invalid_request(error: Mapping[str, Any]) -> str:
    """Return a sentence for one of pydantic's validation errors."""
    field, rule = _FIELD_NAMES.get(str(error["loc"][-1])), _RULES.get(error["type"])
    if field and rule:
        return f"{field} {rule.format(**error['ctx'])}."
    return "The page sent something that crackgauge cannot use. Reload the page and try again."
