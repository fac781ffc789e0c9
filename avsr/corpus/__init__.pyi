from . import splits as splits
from .entry import Entry as Entry, Splits as Splits, sanitize_id as sanitize_id
from .importers.auto import (
    normalize_entry as normalize_entry,
    normalize_splits as normalize_splits,
    read_corpus as read_corpus,
)
from .kaldi_export import write_data_directory as write_data_directory
from .labels import TimedWord as TimedWord, parse_timed_words as parse_timed_words
from .lhotse_video import load_cut_set as load_cut_set
from .manifests import (
    find_manifests as find_manifests,
    get_manifest_path as get_manifest_path,
    read_cuts as read_cuts,
    write_cuts as write_cuts,
)
from .preparation import GENERATED_MARKER as GENERATED_MARKER, prepare as prepare
from .segments import group_words as group_words, make_segment_entries as make_segment_entries
from .text import (
    normalised as normalised,
    read_transcripts as read_transcripts,
    write_transcripts as write_transcripts,
)
from .transcript_files import (
    Transcript as Transcript,
    read_sibling_transcript as read_sibling_transcript,
)
from .utterance import StoredArray as StoredArray, Utterance as Utterance, VideoInfo as VideoInfo
from .validation import validate_corpus as validate_corpus
