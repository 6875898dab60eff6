"""`keyless`, `model` and `likelihood` score the `candidates`; `observers` turns that into risks."""
