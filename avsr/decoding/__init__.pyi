from .engine import Engine as Engine, Posteriors as Posteriors
from .factory import create_engine as create_engine
from .k2_fsa import has_k2 as has_k2, to_k2_fsa as to_k2_fsa
from .lattice import Lattice as Lattice
from .numba_engine import NumbaEngine as NumbaEngine
from .pruning import BeamOptions as BeamOptions
