"""An owner on its own machine, as docs/deployment.md describes.

`enrolment` makes a site. `joining` takes `custody` of it, obtains `consent`, and runs a `node`
from whose `seat` the owner answers. `stock` does the same under Flower's own SuperNode.
"""
