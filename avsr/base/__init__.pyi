from .arrays import (
    Bools as Bools,
    Floats as Floats,
    Ints as Ints,
    Pixels as Pixels,
    concat_ranges as concat_ranges,
    is_valid_index_array as is_valid_index_array,
)
from .cache import (
    compute_fingerprint as compute_fingerprint,
    get_file_signatures as get_file_signatures,
    run_cached as run_cached,
)
from .config import (
    ConfigError as ConfigError,
    check_ranges as check_ranges,
    deserialize as deserialize,
    read_config as read_config,
    serialize as serialize,
)
from .errors import (
    UserError as UserError,
    prefix_errors as prefix_errors,
    reported_errors as reported_errors,
)
from .executor import Executor as Executor, split_into_chunks as split_into_chunks
from .files import (
    atomic_write as atomic_write,
    read_numbered_lines as read_numbered_lines,
    read_text as read_text,
    write_bytes as write_bytes,
    write_text as write_text,
)
from .formatting import format_list as format_list
from .output_guard import (
    check_output as check_output,
    guard_outputs as guard_outputs,
    remove_output as remove_output,
)
from .parts import Registrable as Registrable
from .progress import track_progress as track_progress
from .slurm import create_executor as create_executor
from .storage import Storable as Storable
