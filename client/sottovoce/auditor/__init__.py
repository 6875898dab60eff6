"""Measures what an owner's transmissions or vectors disclose. It runs at that owner."""

from sottovoce.common.exports import lazy_exports

__getattr__ = lazy_exports(
    __name__,
    {
        "RunAudit": "run.results",
        "audit_run": "run.audit",
        "VectorsAudit": "vectors.results",
        "audit_vectors": "vectors.audit",
    },
)
