#!/bin/sh
echo "The base's entrypoint ran" >&2
exec "$@"
