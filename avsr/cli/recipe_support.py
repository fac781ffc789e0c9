"""The parts of utils/recipe.sh that need the output guard, or Python's standard library."""

import difflib
import re
from pathlib import Path

import click

from avsr.base import UserError, check_output, guard_outputs, remove_output, reported_errors
from avsr.base.output_guard import MODEL_FILES
from avsr.base.unrecorded_outputs import get_stamp_path

OUTPUT_DIRECTORIES = (
    "data", "cuts", "lang", "lang.tied", "models", "tuned", "final", "decode", "degraded", "report",
)  # fmt: skip
# (stage, command, path in EXP, patterns). Every command also checks its own outputs.
OUTPUTS = (
    (1, "lang", "lang", MODEL_FILES),
    *((2, "extract", f"cuts/{split}.jsonl.gz", ()) for split in ("train", "dev", "test")),
    *(
        (3, "train", f"models/{name}", MODEL_FILES)
        for name in ("bootstrap", "audio", "audio.multi")
    ),
    (4, "train", "models/video", MODEL_FILES),
    (6, "decode", "decode/dev.jsonl", ()),
    (6, "choose", "final", (*MODEL_FILES, "choice.json")),
    (7, "decode", "decode/test.jsonl", ()),
    (8, "inspect", "decode/example.json", ()),
    (8, "report", ".", ("results.csv", "RESULTS.md", "report.html", "report/")),
)
CONFIG_FILE_NAME = re.compile(r"(.+?)(\.(y[aml]{1,4}|json|toml|conf|cfg)(\.txt)?)?", re.IGNORECASE)
CONFIG_REFERENCE = re.compile(r"(?:get_config_path |\$conf/)([\w-]+)")
MIN_SIMILARITY, MIN_VARIANT_SIMILARITY = 0.65, 0.8


@click.group()
def main() -> None:
    """Support for utils/recipe.sh."""


@main.command()
@click.argument("script", type=Path)
@click.argument("shared_conf", type=Path)
@click.argument("conf", type=Path)
@click.argument("exp", type=Path)
@click.argument("corpus")
@click.argument("stages", type=int, nargs=2)
@click.argument("arguments", nargs=-1)
@reported_errors()
def check(
    script: Path,
    shared_conf: Path,
    conf: Path,
    exp: Path,
    corpus: str,
    stages: tuple[int, int],
    arguments: tuple[str, ...],
) -> None:
    """Reject a run of SCRIPT, before its first stage, for what a later one would fail on."""
    script_text = script.read_text(errors="replace")
    known_names = {path.stem for path in shared_conf.glob("*.yaml")} | {"lang", "sweep", "features"}
    check_config_names(conf, known_names | set(CONFIG_REFERENCE.findall(script_text)), arguments)
    for name in OUTPUT_DIRECTORIES if corpus else ():
        if Path(corpus).resolve().is_relative_to((exp / name).resolve()):
            raise UserError(
                f"--corpus {corpus} is an input, but the recipe writes to {exp / name}: "
                "choose another --exp."
            )
    _check_run_log(exp / "log" / "run.log")
    for stage, command, name, patterns in OUTPUTS:
        is_selected = stages[0] <= stage <= stages[1] and f"avsr {command} " in script_text
        # A step with a stamp may be up to date, and then it replaces nothing.
        if is_selected and not (name != "." and get_stamp_path(exp / name).exists()):
            with guard_outputs(command, {exp / name: patterns}):
                check_output(exp / name)


@main.command()
@click.argument("paths", type=Path, nargs=-1)
@reported_errors()
def remove(paths: tuple[Path, ...]) -> None:
    """Delete those of PATHS that are unmodified outputs of `avsr decode`."""
    with guard_outputs("decode", dict.fromkeys(paths, ())):
        for path in paths:
            remove_output(path)


def check_config_names(conf: Path, known_names: set[str], arguments: tuple[str, ...] = ()) -> None:
    """Reject a file in `conf` that nothing reads, and whose name is close to a known NAME.yaml."""
    files = [path for path in sorted(conf.glob("[!.]*")) if path.is_file()]
    texts = [path.read_text(errors="replace") for path in files if path.suffix == ".yaml"]
    references = set(re.findall(r"[\w.-]+", re.sub(r"#.*", "", "\n".join(texts))))
    references |= {f"{name}.yaml" for name in known_names}
    references |= {f"{argument.rpartition('=')[2]}.yaml" for argument in arguments}
    for path in files:
        if path.name not in references and (name := _find_intended_name(path.name, known_names)):
            raise UserError(
                f"The recipe does not read {path}. Did you mean {name}.yaml? "
                "Rename the file, or move it out of --conf."
            )


def _find_intended_name(file_name: str, known_names: set[str]) -> str | None:
    """Return the name that `file_name` misspells. A variant such as `audio-2.yaml` has none."""
    match = CONFIG_FILE_NAME.fullmatch(file_name)
    if not match or (not match[2] and "." in file_name):
        return None
    stem = re.sub(r"[_ ]", "-", match[1].lower())
    if stem in known_names:
        return stem
    is_variant = not known_names.isdisjoint(re.findall(r"[a-z]+", stem))
    candidates = [name for name in known_names if not re.search(rf"\b{name}(?![a-z])", stem)]
    cutoff = MIN_VARIANT_SIMILARITY if is_variant else MIN_SIMILARITY
    return next(iter(difflib.get_close_matches(stem, candidates, 1, cutoff)), None)


def _check_run_log(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(3) not in (b"", b"== "):
                raise UserError(
                    f"{path} was not written by avsr: move it, or choose another --exp."
                )


if __name__ == "__main__":
    main()
