from .errors import SottovoceError as SottovoceError
from .plan import Plan as Plan
from .spec import Spec as Spec
