# Cases for a server on `models`. They run in this order, and the metrics are read after the last.
varying: [ms, start_ms, error]
cases:
  pipeline_with_preprocess_and_fuse:
    - {infer: classify_pipeline, inputs: {TEXT: ["80", "10"]}}
    - {infer: classify_pipeline, inputs: {TEXT: ["80", "10"]}, parameters: {models: "a,b"}, over: http}
    - {infer: classify_pipeline, inputs: {TEXT: ["80"]}, parameters: {models: "a,b", top_k: 2}}
    - {infer: classify_pipeline, inputs: {TEXT: ["80"]}, parameters: {models: a, fusion: vote, threshold: 0.4}}
    - {infer: classify_pipeline, inputs: {TEXT: [eighty]}}
  stage_reads_parameters:
    - {infer: parse, inputs: {TEXT: ["1"]}, parameters: {note: 中文, share: "0.25", count: 3, loud: "true"}}
    - {infer: parse, inputs: {TEXT: ["1"]}, parameters: {count: 10}}
  logits_and_a_rule_of_ones_own:
    - {infer: surest_pipeline, inputs: {X: [[90]]}, parameters: {models: "a,b"}}
    - {infer: surest_pipeline, inputs: {X: [[90], [40]]}, parameters: {models: "a,b", fusion: surest}}
  unchosen_outputs_are_skipped:
    - {infer: classify, inputs: {X: [[1], [2]]}, parameters: {models: b}}
    - {infer: classify, inputs: {X: [[20]]}, parameters: {models: " b , a,b"}}
  unchosen_outputs_are_filled:
    - {infer: filled, inputs: {X: [[1], [2]]}, parameters: {models: b}}
    - {infer: filled, inputs: {X: [[20]]}, parameters: {models: "a,b"}}
  no_batching:
    - {infer: single, inputs: {MATRIX: [[1, 0, 0], [0, 2, 2]], VECTOR: [1, 2, 3]}}
  session:
    - {infer: chat, inputs: {X: [[1, 2]]}, sequence_id: 5, sequence_start: true}
    - {infer: chat, inputs: {X: [[4]]}, sequence_id: 5, sequence_end: true}
    - {infer: chat, inputs: {X: [[4]]}, sequence_id: 5}
  session_in_the_python_client:
    - shell: python sessions.py
  postprocess_unpacks_answers:
    - {infer: every_pipeline, inputs: {X: [[30], [1], [15], [2]]}, parameters: {models: "by_range,latest"}}
  images_example_prepares:
    - {infer: prepare, inputs: {IMAGE: ["@pages/invoice.png", "@bilingual.png"]}, only_shapes: true}
    - {infer: prepare, inputs: {IMAGE: [no image]}}

  model:
    - {infer: every, inputs: {X: [[20]]}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: latest}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: alias}}
    - {infer: every, inputs: {X: [[1], [2], [3]]}, parameters: {models: set}}
  parameters_reach_the_model:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: plain, need: 1, deadline_ms: 60000, routing_key: k, share: 0.5, n: 2}, request_id: id}
  all:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: both}}
    - {infer: every, inputs: {X: [[13]]}, parameters: {models: either}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: "absent,plain", need: 1}}
  cascade:
    - {infer: every, inputs: {X: [[90], [10], [50]]}, parameters: {models: cascade}}
    - {infer: every, inputs: {X: [[40], [80], [1]]}, parameters: {models: by_scores}}
  switch_on_a_parameter:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_language, language: "no"}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_language, language: 中文}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_language}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_flag, new: true}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_flag, new: 7}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_flag}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_size, size: 1.5}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_size, size: 10}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_size, size: "11"}}
  switch_on_a_tensor:
    - {infer: every, inputs: {X: [[30], [10], [20], [2]]}, parameters: {models: by_range}}
    - {infer: every, inputs: {X: [[1], [2]], HINT: [[new], [old]]}, parameters: {models: by_hint}}
  switch_on_the_input:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: by_input}}
    - {infer: every, inputs: {X: [[20]], HINT: [[any]]}, parameters: {models: by_input}}
  fallback:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: steady}}
    - {infer: every, inputs: {X: [[13]]}, parameters: {models: steady}}
  shadow:
    - {infer: every, inputs: {X: [[0], [20]]}, parameters: {models: watched}}
    - {infer: every, inputs: {X: [[13]]}, parameters: {models: watched}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: compared}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: unsampled}}
  split:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: inline, routing_key: ann}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: per_cent}, keep: [REPORT], sequence_id: 1}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: per_cent}, keep: [REPORT], sequence_id: 2}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: per_cent}, keep: [REPORT], sequence_id: 3}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: per_cent}, keep: [REPORT], sequence_id: 4}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: per_cent}, keep: [REPORT], sequence_id: 5}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: per_cent}, keep: [REPORT], sequence_id: 6}
  keys_keep_their_arms:
    - {arms: relative, router: every}
    - {arms: per_cent, router: every}
    - {arms: salted, router: every}
    - {arms: inline, router: every}
  keys_keep_their_arms_in_a_rollout:
    - {arms: moving, router: rolling}
    - {arms: reopened, router: rolling}

  bad_input:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: _one}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: _one}, over: http}
    - {infer: every, inputs: {X: [[-1]]}, parameters: {models: set}}
    - {infer: classify, inputs: {X: [[-1]]}, parameters: {models: b}}
  unavailable:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: absent}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: absent}, over: http}
  failed:
    - {infer: every, inputs: {X: [[-1]]}, parameters: {models: plain}}
    - {infer: every, inputs: {X: [[-1]]}, parameters: {models: plain}, over: http}
  breaker_open:
    - {infer: every, inputs: {X: [[13]]}, parameters: {models: brittle}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: brittle}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: brittle}, over: http}
  timeout:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: hasty}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: hasty}, over: http}
  busy:  # the calls that timed out still hold their places
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: narrow}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: narrow}, over: http}
  late:
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: patient, deadline_ms: 200}}
    - {infer: every, inputs: {X: [[20]]}, parameters: {models: patient, deadline_ms: 200}, over: http}
  cancelled:
    - {infer: every, inputs: {X: [[13]]}, parameters: {models: abandoned}}

  health:
    - shell: |
        python -c 'import numpy; numpy.save("x.npy", numpy.ones((1, 1), "i"))'
        ROUTER_BLS_URL=$URL router-bls health --model filled --sample x.npy --models a --models b --json
  routes_are_checked_against_the_server:
    - shell: router-bls routes check models/rolling.routes.yaml --url "$URL" --json
