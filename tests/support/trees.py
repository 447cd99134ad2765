"""Random trees of routes, and an oracle that follows one row at a time."""

from hypothesis import strategies as st

NAMES = "abcdef"
leaves = st.sampled_from(NAMES[:-1]).map(lambda name: {"model": name, "breaker": {"failures": 0}})


def nests(inner):
    several = st.lists(inner, min_size=1, max_size=3)
    arms = several.map(lambda rs: {f"{n}": {"weight": n + 1, "route": r} for n, r in enumerate(rs)})
    return st.one_of(
        several.flatmap(lambda rs: st.integers(1, len(rs)).map(lambda n: {"all": rs, "need": n})),
        st.fixed_dictionaries({"cascade": several, "below": st.sampled_from([0.25, 0.75])}),
        st.fixed_dictionaries({"fallback": several}),
        st.fixed_dictionaries({"split": arms}),
        st.fixed_dictionaries({"serve": inner, "shadow": inner}),
        st.fixed_dictionaries(
            {
                "switch": st.just({"tensor": "X"}),
                "up_to": st.dictionaries(st.sampled_from("2468"), inner, min_size=1, max_size=2),
                "else": inner,
            }
        ),
    )


trees = st.recursive(leaves, nests, max_leaves=12)
rows = st.lists(st.integers(0, 9), min_size=1, max_size=12)


def follow(route, x, asked):
    """The models whose answers stand for a row of value `x`. Adds all those asked to `asked`."""
    match route.key:
        case "model":
            asked.add(route.model)
            return [route.model]
        case "all":
            return [model for each in route.routes for model in follow(each, x, asked)]
        case "cascade":
            steps = route.steps if x / 10 < route.below[0] else route.steps[:1]
            return [follow(step, x, asked) for step in steps][-1]
        case "fallback":
            return follow(route.routes[0], x, asked)
        case "split":
            return follow(route.arms[route.choose("key")].route, x, asked)
        case "shadow":
            return follow(route.serve, x, asked)
    within = (each for bound, each in route.up_to.items() if x <= bound)
    return follow(next(within, route.otherwise), x, asked)
