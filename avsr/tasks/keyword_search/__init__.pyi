from .index import Hit as Hit, KeywordIndex as KeywordIndex, LatticeArcs as LatticeArcs
