from .cca import (
    CcaResult as CcaResult,
    estimate_cca as estimate_cca,
    mutual_information as mutual_information,
)
from .fmllr import AlignedFrames as AlignedFrames, estimate_fmllr as estimate_fmllr
from .gmm import DiagGmmSet as DiagGmmSet
from .projections import (
    estimate_lda as estimate_lda,
    estimate_mllt as estimate_mllt,
    estimate_pca as estimate_pca,
)
from .scatter import ScatterStats as ScatterStats
