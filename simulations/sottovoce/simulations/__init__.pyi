from .canaries import canary as canary
from .estimator import FederatedClassifier as FederatedClassifier
from .fetching import fetch as fetch
from .simulation import Simulation as Simulation
from .simulation import simulate as simulate
from .studies.settings import Settings as Settings
from .studies.study import Study as Study
from .studies.study import study as study
