"""The report of an emotion model: accuracy by system, a confusion matrix and stream weights."""

from collections import Counter
from pathlib import Path

import numpy as np

from avsr.experiments.report_writer import export_block, write_csv, write_markdown
from avsr.experiments.table_formats import Table
from avsr.scoring import compute_wer_interval
from avsr.tasks.emotions.model import Emotions, get_emotion_names
from avsr.tasks.emotions.training import CrossValidationResult

REPORT_FILES = ("RESULTS.md", "answers.csv", "accuracy.csv", "confusions.csv", "weights.csv")


def write_report(result: CrossValidationResult, directory: Path) -> None:
    """Write RESULTS.md, a CSV file for each of its tables, and the predictions in answers.csv."""
    emotions = get_emotion_names(result.model.recognizer)
    tables = [
        _build_accuracy_table(result, emotions),
        _build_confusion_table(result, emotions),
        _build_weight_table(result.model),
    ]
    for table in tables:
        export_block(table, directory, [".csv"])
    write_markdown(directory / "RESULTS.md", ["# Emotions\n", *tables])
    names = np.array([*emotions, ""])  # NO_PREDICTION indexes the empty name
    columns = [names[indices] for indices in (result.labels, *result.predictions.values())]
    rows = zip((cut.id for cut in result.cuts), *columns, strict=True)
    write_csv(directory / "answers.csv", ["id", "truth", *result.predictions], rows)


def _build_accuracy_table(result: CrossValidationResult, emotions: tuple[str, ...]) -> Table:
    speakers = np.array([cut.speaker for cut in result.cuts])
    cut_counts, rows = Counter(speakers), []
    for system, predictions in result.predictions.items():
        is_correct = predictions == result.labels
        recalls = [is_correct[result.labels == index].mean() for index in range(len(emotions))]
        correct_counts = [int(is_correct[speakers == speaker].sum()) for speaker in cut_counts]
        low, high = compute_wer_interval(correct_counts, list(cut_counts.values()))
        percents = [f"{100 * fraction:.1f}" for fraction in (*recalls, is_correct.mean())]
        rows.append([system, *percents, f"{low:.1f} to {high:.1f}"])
    caption = (
        f"Percent of {len(speakers)} cuts. The interval resamples the {len(cut_counts)} speakers."
    )
    return Table.from_rows(
        "accuracy", "Accuracy", caption, ["system", *emotions, "total", "95% interval"], rows
    )


def _build_confusion_table(result: CrossValidationResult, emotions: tuple[str, ...]) -> Table:
    *_, system = result.predictions
    counts = Counter(zip(result.labels, result.predictions[system], strict=True))
    rows = [
        [name, *(str(counts[label, prediction]) for prediction in range(len(emotions)))]
        for label, name in enumerate(emotions)
    ]
    caption = f"Rows are labels, and columns are the predictions of {system}."
    return Table.from_rows("confusions", "Confusions", caption, ["truth", *emotions], rows)


def _build_weight_table(model: Emotions) -> Table:
    header = ["system", *(stream.name for stream in model.recognizer.streams)]
    rows = [
        [system.name, *(f"{w / system.weights.sum():.2f}" if w else "" for w in system.weights)]
        for system in model.systems
    ]
    return Table.from_rows(
        "weights", "Weights", "The normalized stream weights of the stored model.", header, rows
    )
