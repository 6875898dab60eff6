"""The spec that suits a plan, for users who choose none."""

from sottovoce.common.plan import Plan
from sottovoce.common.spec import Spec


def default_spec(plan: Plan) -> Spec:
    """Without noise, rare features are worth keeping apart, so there are more positions."""
    return Spec(positions=2**20) if plan.exact else Spec()
