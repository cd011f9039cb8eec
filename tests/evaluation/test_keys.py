from itertools import product

from perfeval.evaluation.keys import metric_key


def test_no_two_names_share_a_key():
    pieces = ["", "n/a", "na", "n_a", "<", ">=", "lt", "ge", "-", "2", "m", ".", "_", "/", "é"]
    names = {"".join(parts) for parts in product(pieces, repeat=3)} - {""}
    assert len({metric_key("roi0", "class", name, "map50") for name in names}) == len(names)


def test_ordinary_names_and_the_buckets_keep_their_keys():
    names = "n/a", "<20m", ">=-5", "nav", "general", "ltd", "NA"
    assert metric_key(*names) == "na/lt20m/ge-5/nav/general/ltd/NA"
