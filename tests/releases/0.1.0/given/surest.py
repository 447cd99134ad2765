from router_bls.models import FuseClasses


def surest(opinions):
    """Each opinion maps a model's labels to its scores, and so does the result."""
    return max(opinions, key=lambda scores: max(scores.values()))


class TritonPythonModel(FuseClasses):
    rules = {**FuseClasses.rules, "surest": surest}
