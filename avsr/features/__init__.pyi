from .av_input import (
    FRAME_SHIFT as FRAME_SHIFT,
    AudioVisualInput as AudioVisualInput,
    TimeSeries as TimeSeries,
)
from .dct import Dct as Dct
from .extraction import VisualFrontEnd as VisualFrontEnd, extract_corpus as extract_corpus
from .extractor import (
    AudioExtractor as AudioExtractor,
    Extractor as Extractor,
    VisualExtractor as VisualExtractor,
)
from .inputs import ContourExtractor as ContourExtractor, CropExtractor as CropExtractor
from .mfcc import FilterBank as FilterBank, Mfcc as Mfcc
from .pipeline import Concat as Concat, FeaturePipeline as FeaturePipeline
from .precomputed import attach_arrays as attach_arrays
from .projections import Projection as Projection
from .transforms import FeatureTransform as FeatureTransform
from .visual_features import extract_visual_features as extract_visual_features
