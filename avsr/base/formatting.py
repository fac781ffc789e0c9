"""Formatting of long lists in log and error messages."""

from collections.abc import Sequence

MAX_LISTED_NAMES = 20


def format_list(names: Sequence[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` names, and append the count of the omitted ones."""
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix
