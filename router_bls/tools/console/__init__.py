"""One page for trying a server and watching its routes. It changes nothing."""
