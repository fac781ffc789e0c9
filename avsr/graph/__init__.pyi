from .compiler import GraphCompiler as GraphCompiler
from .export import write_graph as write_graph
from .fsa import DecodingGraph as DecodingGraph, Fsa as Fsa
from .grammar import Grammar as Grammar
from .lang import Lang as Lang, LangConfig as LangConfig, read_lang_config as read_lang_config
from .lexicon import Lexicon as Lexicon
from .pronunciations import read_pronunciations as read_pronunciations
from .topology import Topology as Topology
from .units import Units as Units
from .vocabulary import Vocabulary as Vocabulary
