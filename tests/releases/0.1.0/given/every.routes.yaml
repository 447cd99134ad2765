# Every kind of route, and every setting.
version: 1
default: plain
routes:
  plain: {model: a, version: 1}
  latest: {model: a}
  alias: _two
  _one: {model: a, version: 1}
  _two: {model: a, version: 2}
  _b: {model: b}
  set:
    model: a
    version: 1
    max_rows: 2
    outputs: [Y, CONFIDENCE]
    timeout_ms: 50000
    max_in_flight: 010
    max_wait_ms: 20000
    breaker: {failures: 0}
    bad_input: [out of range, no such text]
  brittle: {model: a, version: 2, outputs: Y, breaker: {failures: 1, cooldown_ms: 3600000}}
  absent: {model: absent, breaker: {failures: 0}}
  hasty: {model: stuck, timeout_ms: 50}
  narrow: {model: stuck, max_in_flight: 1, max_wait_ms: 0}
  _patient: {model: stuck, timeout_ms: 600000}
  patient: _patient

  both: {all: [_one, _b]}
  either: {all: [_two, _b], need: 1}
  abandoned: {all: [{all: [_patient, _two]}, _b], need: 1}

  relative: {split: {_one: 3, _two: 1}}
  per_cent: {split: {_one: 50%, _two: 50%}}
  salted: {split: {_one: 3, _two: 1}, salt: relative}
  inline:
    split:
      old: {weight: 1, route: {model: a, version: 1}}
      new: {weight: 1, route: {split: {_one: 1, _two: 1}}}
      off: {weight: 0, route: _b}

  cascade: {cascade: [_one, {model: a, version: 2}, _b], below: 0.5}
  by_scores: {cascade: [_one, _b], below: 70%, confidence: SCORES}

  by_language: {switch: {parameter: language}, cases: {no: _two, 中文: _b}, else: _one}
  by_flag: {switch: {parameter: new}, cases: {true: _two, 7: _b}}
  by_size: {switch: {parameter: size}, up_to: {1.5: _one, 010: _two}, else: _b}
  by_range: {switch: {tensor: X}, up_to: {10: _one, 20: _two}, else: _b}
  by_hint: {switch: {tensor: HINT}, cases: {new: _two}, else: _one}
  by_input: {switch: input, cases: {HINT: _two, X: _one}}

  steady: {fallback: [absent, _two, _one]}

  watched: {serve: _one, shadow: _two}
  compared: {serve: _one, shadow: _two, sample: 100%, compare: [CONFIDENCE]}
  unsampled: {serve: _one, shadow: _two, sample: 0.0}
