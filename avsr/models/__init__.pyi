from .emission import EmissionModel as EmissionModel, Estimable as Estimable
from .gaussian import GaussianModel as GaussianModel
from .network import NetworkModel as NetworkModel
