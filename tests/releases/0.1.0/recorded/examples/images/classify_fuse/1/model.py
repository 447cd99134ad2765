import json

from router_bls.models import FuseClasses


class TritonPythonModel(FuseClasses):
    def labels(self, model: str) -> list[str]:
        """Both networks have ImageNet's classes, which ResNet-50's config on the hub names."""
        names = json.loads((self.weights() / "config.json").read_bytes())["id2label"]
        return [names[str(index)] for index in range(len(names))]
