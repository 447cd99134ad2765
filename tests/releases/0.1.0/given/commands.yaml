# Cases that need no server.
varying: [route, when, cause]  # our wording
cases:
  extras:
    - shell: |
        python -c 'import json, importlib.metadata as m
        print(json.dumps(dict.fromkeys(m.metadata("router-bls").get_all("Provides-Extra"), True)))'

  routes_check:
    - shell: router-bls routes check --model-repository models --router every --json
    - shell: "printf 'version: 1\\nroutes: {r: nowhere}' > wrong.yaml; router-bls routes check wrong.yaml --json"
  routes_show:
    - shell: router-bls routes show --model-repository models --router every --json
  routes_as_windows_saves_them:
    - shell: router-bls routes check windows.yaml --json
  examples_routes:
    - shell: for file in examples/*/*.routes.yaml; do router-bls routes check "$file" --json; done

  history_is_listed:
    - shell: router-bls routes rollback --routes models/every.routes.yaml --list --json
  history_is_added_to_and_walked_back:
    - shell: router-bls routes apply windows.yaml --routes models/every.routes.yaml --json
    - shell: while router-bls routes rollback --routes models/every.routes.yaml --json; do :; done
    - shell: |
        revision=$(sha256sum < every.routes.yaml | cut -c-8)
        router-bls routes rollback --routes models/every.routes.yaml --to "$revision" --json
        cmp every.routes.yaml models/every.routes.yaml
  history_of_format_1:
    - shell: |
        cp format-1.history live.yaml.history
        printf 'version: 1\nroutes:\n  r: {model: m, version: 2}\n# a comment\n' > live.yaml
        router-bls routes rollback --routes live.yaml --json
        printf 'version: 1\nroutes:\n  r: {model: m, version: 1}\n# a comment\n' | cmp - live.yaml

  weights_are_found_where_they_were_put:
    - shell: router-bls weights pull --model-repository examples/images --weights weights --json
    - shell: ROUTER_BLS_WEIGHTS=weights router-bls weights pull --model-repository examples/speech --json
    - shell: |
        mkdir -p cache/router-bls && ln -s ../../weights cache/router-bls/weights
        XDG_CACHE_HOME=$PWD/cache router-bls weights pull --model-repository examples/text --json

  # With no sample, `tune` stops at that. If it may not replace the profile, it stops before.
  tune_may_replace_its_profile:
    - shell: &tune |
        router-bls tune no-sample --model-repository models --model filled --profile throughput 2>&1 |
          grep -c no-sample
    - shell: sed -i 1d models/*/configs/throughput.pbtxt
    - shell: *tune

  ROUTER_BLS_ROUTES:
    - shell: ROUTER_BLS_ROUTES=windows.yaml router-bls routes check --json
    - shell: ROUTER_BLS_ROUTES=my_models router-bls routes check --json
  ROUTER_BLS_TRITON:
    - shell: |
        ROUTER_BLS_TRITON=nowhere timeout 60 router-bls serve --model-repository models --weights weights $PORTS 2>&1 |
          grep -c ROUTER_BLS_TRITON
  # A limit is known if a number passes, and read if a word is refused by name.
  limits_take_numbers:
    - shell: |
        export ROUTER_BLS_MAX_FILE_BYTES=5,000
        export ROUTER_BLS_MAX_PIXELS=5,000
        export ROUTER_BLS_MAX_PAGES=5,000
        export ROUTER_BLS_MAX_LINES=5,000
        export ROUTER_BLS_MAX_NAMES=5,000
        export ROUTER_BLS_MAX_PARAMETERS=5,000
        export ROUTER_BLS_MAX_PARAMETER_LENGTH=5,000
        export ROUTER_BLS_MAX_ROUTES_BYTES=5,000
        export ROUTER_BLS_MAX_ROUTES_DEPTH=100
        export ROUTER_BLS_MAX_REQUESTS=5,000
        export ROUTER_BLS_MAX_ROUTER_REQUESTS=5,000
        export ROUTER_BLS_MAX_ADMITTED_BYTES=5,000
        router-bls routes check windows.yaml --json
  ROUTER_BLS_MAX_FILE_BYTES:
    - shell: ROUTER_BLS_MAX_FILE_BYTES=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_FILE_BYTES
  ROUTER_BLS_MAX_PIXELS:
    - shell: ROUTER_BLS_MAX_PIXELS=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_PIXELS
  ROUTER_BLS_MAX_PAGES:
    - shell: ROUTER_BLS_MAX_PAGES=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_PAGES
  ROUTER_BLS_MAX_LINES:
    - shell: ROUTER_BLS_MAX_LINES=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_LINES
  ROUTER_BLS_MAX_NAMES:
    - shell: ROUTER_BLS_MAX_NAMES=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_NAMES
  ROUTER_BLS_MAX_PARAMETERS:
    - shell: ROUTER_BLS_MAX_PARAMETERS=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_PARAMETERS
  ROUTER_BLS_MAX_PARAMETER_LENGTH:
    - shell: ROUTER_BLS_MAX_PARAMETER_LENGTH=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_PARAMETER_LENGTH
  ROUTER_BLS_MAX_ROUTES_BYTES:
    - shell: ROUTER_BLS_MAX_ROUTES_BYTES=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_ROUTES_BYTES
  ROUTER_BLS_MAX_ROUTES_DEPTH:
    - shell: ROUTER_BLS_MAX_ROUTES_DEPTH=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_ROUTES_DEPTH
  ROUTER_BLS_MAX_REQUESTS:
    - shell: ROUTER_BLS_MAX_REQUESTS=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_REQUESTS
  ROUTER_BLS_MAX_ROUTER_REQUESTS:
    - shell: ROUTER_BLS_MAX_ROUTER_REQUESTS=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_ROUTER_REQUESTS
  ROUTER_BLS_MAX_ADMITTED_BYTES:
    - shell: ROUTER_BLS_MAX_ADMITTED_BYTES=many router-bls routes check 2>&1 | grep -c ROUTER_BLS_MAX_ADMITTED_BYTES
