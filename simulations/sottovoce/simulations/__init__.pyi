from .canaries import canary as canary
from .fetching import fetch as fetch
from .simulation import Simulation as Simulation
from .simulation import simulate as simulate
from .studies.experiment import study as study
from .studies.results import Study as Study
from .studies.settings import Settings as Settings
