# Two rollouts start from this file: one of `done`, and then one of `moving`.
version: 1
routes:
  done: _two
  _done.before: {split: {_one: 1, _two: 1}}  # its keys must not move when it is set aside
  moving: {model: a, version: 1}  # this comment must stay
  _one: {model: a, version: 1}
  _two: {model: a, version: 2}
  reopened: _done.before
