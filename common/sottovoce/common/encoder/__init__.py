"""A frozen pretrained sentence encoder.

`pin` names one, and is all that a federation's settings and the privacy core load. `pretrained`
reads a model's folder, `local_copies` downloads and finds it, and `graph` and `runtime` run it.
"""
