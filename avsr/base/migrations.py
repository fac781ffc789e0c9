"""The chain of migrations that brings a stored description to the current format.

A migration maps the plain data of one format to the next, after the checksum has been verified.
It imports no class, so later refactoring cannot change it. To change a stored field, append a
migration to `MIGRATIONS` and add fixtures of the new format to `tests/robustness/formats`.
"""

from collections.abc import Callable
from typing import Any

Description = dict[str, Any]

# Format 1 has no type tags, so a record is identified by its keys. `old>new` renames a key.
_RENAMED_IN_FORMAT_2 = {
    "recognizer": "label>info streams hmms>graph_compiler tracker fusion setting>params "
    "alternatives>params_by_condition synchrony>sync_model framing>segmenter",
    "lang": "lexicon sentences>lg tree",
    "speaker_model": "world>ubm enrolled>speaker_stats prior>relevance_factor "
    "conditions>enrollment_conditions systems",
    "emotion_model": "recognizer systems",
    "enhancer": "recognizer estimate>regressor",
    "intent_detector": "tracker cues>features estimate>regressor",
    "keyword_index": "vocabulary files first_arcs>arc_offsets arcs",
    "talking_head": "ear>sequencer eigenlips shapes>shape_weights",
    "checkpoint": "digest epochs>epoch_count curve kept>best_network weights>module_state "
    "moments>optimizer_state",
    "fsa": "sources targets labels words scores finals>final_scores junctions>is_word_boundary",
    "graph_compiler": "language>lang topology",
    "lexicon": "words pronunciations units unit_states>unit_pdf_ids silence_score",
    "topology": "first_positions>unit_offsets states>pdf_ids origins>sources successors>targets "
    "log_probabilities",
    "intermittent_noise": "noise shortest>min_duration longest>max_duration",
    "ensemble": "models widths>feature_dims weights",
    "compensated_model": "mixtures mfcc quiet>noise_fraction",
    "enhanced_model": "estimate>transform clean>clean_model",
    "network_enhanced_model": "network curve clean>clean_model",
    "utterance_classifier": "statistics>pooling classifier",
    "input_spec": "dims hears>uses_audio",
    "tdnn": "inputs entry>input_layer blocks exit>output_layer",
    "decoding_params": "weighting lm_scale penalty>word_insertion_penalty",
    "segmenter": "margin longest>max_train_duration",
    "cca_projection": "heard>audio_matrix seen>visual_matrix correlations",
    "sync_model": "series>feature_key kinds>projections",
    "eigenlips": "portrait mean axes>components",
    "regressor": "both>bimodal_transform heard>audio_transform seen>visual_transform",
    "lattice_arcs": "sources>source_states targets>target_states words>word_ids "
    "starts>start_times ends>end_times posteriors onwards>transition_probs",
}
_FORMAT_1_RECORDS = {
    frozenset(key.split(">")[0] for key in keys.split()): (
        type_tag,
        dict(key.split(">") for key in keys.split() if ">" in key),
    )
    for type_tag, keys in _RENAMED_IN_FORMAT_2.items()
}


def _migrate_1_to_2(description: Description) -> Description:
    """Add the type tag, rename fields, and group a recognizer's acoustic model."""
    # A tracker is the only stored type whose one key is a registry name.
    type_tag, _ = _FORMAT_1_RECORDS.get(frozenset(description["value"]), ("tracker", {}))
    return description | {"type": type_tag, "value": _convert_format_1(description["value"])}


def _convert_format_1(value: Any) -> Any:
    if isinstance(value, list):
        return [_convert_format_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    type_tag, new_keys = _FORMAT_1_RECORDS.get(frozenset(value), ("", {}))
    record = {new_keys.get(key, key): _convert_format_1(item) for key, item in value.items()}
    if type_tag == "recognizer":
        grouped_keys = ("streams", "graph_compiler", "fusion")
        record["acoustic_model"] = {key: record.pop(key) for key in grouped_keys}
        record["decodes_as_transcriber"] = record["info"]["system"] == "final"
    elif type_tag == "intent_detector":
        record["features"] = {"visual_pipeline": record["features"]["lips"]}
    return record


MIGRATIONS: dict[int, Callable[[Description], Description]] = {1: _migrate_1_to_2}
FORMAT_VERSION = len(MIGRATIONS) + 1


def migrate(description: Description) -> Description:
    """Apply every migration from the format of `description` to `FORMAT_VERSION`."""
    for version in range(description["format"], FORMAT_VERSION):
        description = MIGRATIONS[version](description)
    return description
