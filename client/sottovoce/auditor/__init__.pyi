from .run.audit import RunAudit as RunAudit
from .run.audit import audit_run as audit_run
from .run.measured_epsilon import MeasuredEpsilon as MeasuredEpsilon
from .run.statement import make_statement as make_statement
from .vectors.audit import VectorsAudit as VectorsAudit
from .vectors.audit import audit_vectors as audit_vectors
