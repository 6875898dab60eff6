from .errors import SottovoceError as SottovoceError
from .features.spec import Spec as Spec
from .settings.plan import Plan as Plan
