from .comparison import run_comparison as run_comparison
from .comparison_config import ConfigResolver as ConfigResolver
from .decode import decode_split as decode_split
from .lang_step import compile_lang as compile_lang
from .model_selection import save_best_recognizer as save_best_recognizer
from .report import write_report as write_report
from .results import (
    Decoding as Decoding,
    read_decodings as read_decodings,
    write_decodings as write_decodings,
)
from .split_results import ReportConfig as ReportConfig, read_experiment as read_experiment
from .steps import CutSplit as CutSplit, StepRunner as StepRunner
