"""Recognition of outputs in a directory without a ledger: those of avsr 0.2 and the Python API."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class _Rule(NamedTuple):
    """A file that matches `patterns` is from `commands` if `marker` exists and has `signature`."""

    commands: str
    patterns: str
    marker: str  # relative to the directory
    signature: str = ""
    requires: str = ""  # if set, a glob that must match in the directory
    parent_name: str = ""  # if set, the directory must be in one with this name


_MAX_WRITE_SECONDS = 600  # for a command, or a plain `cp -r`, to write one output's files
_STORED = "description.json arrays.npz file[0-9] file[0-9][0-9]"
_STAMP = "../.{directory}.stamp"
_REPORT_TITLE = " · avsr</title>"
# The gzip header of `write_cuts`, which unlike Lhotse's has no file name and no time.
_MANIFEST_HEADER = "\x1f\udc8b\x08\0\0\0\0\0"
_COMPARISON_STAMPS = f"tuned/.{'[0-9a-f]' * 16}.stamp"
_RULES = (
    _Rule("tune compare", _STORED, _STAMP, parent_name="tuned"),
    _Rule("lang train combine tune compare train-speakers train-emotions", _STORED, _STAMP),
    _Rule("train-speakers", "dev.csv dev.md dev-det.p?? test.csv test.md test-det.p??", _STAMP),
    _Rule(
        "train-emotions", "RESULTS.md answers.csv accuracy.csv confusions.csv weights.csv", _STAMP
    ),
    _Rule("choose", f"{_STORED} choice.json", "choice.json", '"dev_wer"'),
    _Rule("index", _STORED, "description.json", '"first_arcs"'),
    _Rule("decode compare", "*.jsonl", ".{name}.stamp"),
    _Rule("inspect", "example.json", "{name}", '"alignments"', requires=".*.jsonl.stamp"),
    _Rule("extract compare", "*.jsonl.gz", ".{name}.stamp"),
    _Rule("extract compare", "degradation.txt", "tracker/description.json"),
    _Rule("extract compare", _STORED, "../degradation.txt"),
    _Rule("compare", "comparison.csv comparison.md", "tuned", requires=_COMPARISON_STAMPS),
    _Rule("compare", "????????????????????.npy", _STAMP),
    _Rule("prepare", "*.jsonl.gz", "{name}", _MANIFEST_HEADER, requires=".avsr-data"),
    _Rule("prepare", "generated utt2emotion calm_enrolment.txt tracker.yaml", ".avsr-data"),
    _Rule("attach", "*.jsonl.gz", "{name}", _MANIFEST_HEADER),
    _Rule(
        "export",
        "text utt2spk spk2utt segments wav.scp video.scp feats*.ark confidence.ark outside_*.ark "
        "confidence.scp outside_*.scp *_????????.ark *_????????.scp",
        ".avsr-export",
    ),
    _Rule("export", "feats*.scp", "{stem}.ark", requires=".avsr-export"),
    _Rule("report", "report.html", "{name}", _REPORT_TITLE),
    _Rule("report", "RESULTS.md", "{name}", "[results.csv](results.csv) has every"),
    _Rule("report", "results.csv", "{name}", "system,training,weights,split,noise,snr,wer,ci_low"),
    _Rule("report", "*.csv *.md *.tex *.pdf *.png", "../report.html", 'href="{directory}/{name}"'),
    _Rule(
        "report",
        "wer_details/GENERATED wer_details/*/*/*/wer wer_details/*/*/*/ops "
        "wer_details/*/*/*/per_utt wer_details/*/*/*/per_spk",
        "../report.html",
        _REPORT_TITLE,
    ),
)


def get_stamp_path(output: Path) -> Path:
    """Return the hidden file beside `output` in which a cached step stores its fingerprint."""
    return output.absolute().with_name(f".{output.absolute().name}.stamp")


def is_modified(path: Path, commands: list[str]) -> bool:
    """Return whether `path` is much newer than the files that `commands` wrote along with it."""
    report = next((p / "report.html" for p in path.parents if (p / "report.html").exists()), path)
    reference = {
        "report": path.with_name("results.csv") if path == report else report,
        "export": path.with_name(".avsr-export"),
        "decode": get_stamp_path(path),
    }.get(commands[0], path)
    return (
        reference.exists() and path.stat().st_mtime > reference.stat().st_mtime + _MAX_WRITE_SECONDS
    )


def find_unrecorded_outputs(directory: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each output in `directory`, with the commands that may have written it."""
    contents: dict[Path, bytes] = {}
    found: set[Path] = set()  # the first rule that matches a file applies
    for rule in (rule for rule in _RULES if rule.parent_name in ("", directory.parent.name)):
        if rule.requires and not any(directory.glob(rule.requires)):
            continue
        for path in (path for pattern in rule.patterns.split() for path in directory.glob(pattern)):
            fields = {"directory": directory.name, "name": path.name, "stem": path.stem}
            marker = directory / rule.marker.format(**fields)
            if rule.signature and marker.is_file() and marker not in contents:
                contents[marker] = marker.read_bytes()
            signature = rule.signature.format(**fields).encode(errors="surrogateescape")
            is_marked = marker.exists() and signature in contents.get(marker, b"")
            if is_marked and path.is_file() and path not in found:
                found.add(path)
                yield path, rule.commands.split()
