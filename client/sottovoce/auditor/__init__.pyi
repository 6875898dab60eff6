from .run.audit import RunAudit as RunAudit
from .run.audit import audit_run as audit_run
from .vectors.audit import audit_vectors as audit_vectors
from .vectors.results import VectorsAudit as VectorsAudit
