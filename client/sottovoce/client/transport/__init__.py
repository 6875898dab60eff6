"""An owner on Flower: the ClientApp, and the two kinds of node that run it."""
