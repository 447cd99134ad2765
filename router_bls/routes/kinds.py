"""Every kind of route. A new kind is one new file, and one entry here."""

from router_bls.routes.all_of import All
from router_bls.routes.cascade import Cascade
from router_bls.routes.fallback import Fallback
from router_bls.routes.model import Model
from router_bls.routes.route import Route
from router_bls.routes.shadow import Shadow
from router_bls.routes.split import Split
from router_bls.routes.switch import Switch

KINDS: tuple[type[Route], ...] = (Model, All, Split, Cascade, Switch, Fallback, Shadow)
