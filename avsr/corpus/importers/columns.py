"""Recognition of a table's columns from the cells of its header."""

import re
from collections.abc import Sequence

from avsr.base import UserError

_SECONDS = "s|secs?|seconds?"
_MILLISECONDS = "ms|msecs?|millis|milliseconds?"
_OTHER_UNITS = "frames?|samples?|min|mins|minutes?"
_UNIT = f"(in)?({_SECONDS}|{_MILLISECONDS}|{_OTHER_UNITS}|h*m+s+f*)?"
_OWNER = "(utterance|utt|segment|seg|clip|sentence)?"
_TIME = "(time|timestamp|timecode)?"
_FILE = "(file)?(name|path)?"
_GENERIC_FILE = f"(clip|media|recording){_FILE}"

# Header cells are matched in lowercase, ignoring all but letters and digits. A column's first
# pattern takes precedence, so `speaker` is used and `subject` is not if a table has both.
_PATTERNS = {
    "file": (
        "file|filename|filepath|path|video|videofile|videopath|clip",
        f"(video|movie|mp4){_FILE}",
        _GENERIC_FILE,
    ),
    "text": (
        "text|transcript|transcription|sentence",
        "(utterance|spoken|reference|normali[sz]ed|raw)(text|transcript|transcription)"
        "|(transcript|sentence)text|words|wrd|phrase|prompt",
    ),
    "audio": ("audio|audiofile|audiopath|wav", f"(audio|wav|wave|sound){_FILE}"),
    "speaker": (
        "speaker|speakerid",
        "(speaker|spk|spkr|talker)(id|name|label|code|number|no)?|nameofspeaker",
        "(subject|participant|person|actor|reader|client)(id|name|code|number|no)?",
    ),
    "split": (
        "split|subset",
        "(data|dataset)?(set|split|subset|partition)(name)?|traintest(split)?",
    ),
    "start": (
        "start|starts|starttime|startseconds",
        f"{_OWNER}{_TIME}(start|begin|beginning|onset|from){_TIME}{_UNIT}|tmin|xmin",
    ),
    "end": (
        "end|ends|endtime|endseconds",
        f"{_OWNER}{_TIME}(end|stop|finish|to){_TIME}{_UNIT}|tmax|xmax",
    ),
    "offset": (f"offset{_TIME}{_UNIT}",),
    "duration": (f"{_OWNER}(duration|dur){_UNIT}",),
    "id": ("id|utteranceid", "uttid|segmentid"),
}


def normalize_header(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def is_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` name the required columns."""
    matches = _match_columns(cells)
    return "text" in matches and ("file" in matches or "audio" in matches)


def parse_header(cells: Sequence[str]) -> dict[str, int]:
    """Return the index in `cells` of each column that is used."""
    columns = {}
    for name, indexes in _match_columns(cells).items():
        if len(indexes) > 1 and name not in ("offset", "duration"):
            first, second = (cells[index] for index in indexes[:2])
            raise UserError(f"two columns give the {name}, {first!r} and {second!r}; rename one.")
        columns[name] = indexes[0]
    # `offset` is the end in "onset, offset", and the start in "offset, duration".
    offset_index = columns.pop("offset", None)
    if offset_index is not None and "end" not in columns:
        if "start" in columns:
            if normalize_header(cells)[columns["start"]].startswith("onset"):
                columns["end"] = offset_index
        elif "duration" in columns:
            columns["start"] = offset_index
    if "end" in columns or "start" not in columns:
        columns.pop("duration", None)
    return columns


def parse_ticks_per_second(cell: str) -> int:
    """Return the number of units per second in the time column with the header `cell`."""
    [key] = normalize_header([cell])
    if re.search(f"({_OTHER_UNITS})$", key) and key not in ("tmin", "xmin"):
        raise UserError(f"the column {cell!r} is not in seconds or milliseconds; convert it.")
    return 1000 if re.search(f"({_MILLISECONDS})$", key) else 1


def _match_columns(cells: Sequence[str]) -> dict[str, list[int]]:
    """Return, for each column, the indexes of the cells that match its first matching pattern."""
    keys, matches = normalize_header(cells), {}
    for name, patterns in _PATTERNS.items():
        for pattern in patterns:
            if pattern == _GENERIC_FILE and any(re.match("audio|wav", key) for key in keys):
                break  # beside an audio column, "Recording name" is a label
            if indexes := [i for i, key in enumerate(keys) if re.fullmatch(pattern, key)]:
                matches[name] = indexes
                break
    return matches
