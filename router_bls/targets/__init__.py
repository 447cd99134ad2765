"""An import path that the speech example of release 0.1 uses. See `router_bls.models`."""
