"""What a piece of Python imports from this project."""

import ast

OURS = {"router_bls", "preprocess_ensemble", "postprocess_ensemble"}


def our_imports(source):
    """Pairs of module and name. The name is None where a whole module is imported."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module:
            found |= {(node.module, alias.name) for alias in node.names}
        elif isinstance(node, ast.Import):
            found |= {(alias.name, None) for alias in node.names}
    return {(module, name) for module, name in found if module.partition(".")[0] in OURS}
