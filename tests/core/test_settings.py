import re
from dataclasses import fields, is_dataclass, replace
from math import inf, nan
from typing import get_args

import pytest
from mlflow.exceptions import MlflowException

from perfeval import InputError
from perfeval.cli.catalogue import COMMANDS
from perfeval.cli.configs import compose, typed
from perfeval.cli.overrides import split_arguments
from perfeval.core.settings.commands import ALIAS, MODEL_NAME
from perfeval.core.settings.keys import check
from tests.support import store


def configured(command, *words):
    overrides = split_arguments(list(words), COMMANDS[command].schema)[1]
    return typed(command, compose(command, overrides))


@pytest.mark.parametrize(
    "condition",
    [
        "cls_name IN ('Car', 'Van') AND z < 20 AND night",
        "'Car' = cls_name OR cls_name = 'Van'",
        "\"is parked\" AND \"colour\" <> 'Côte d''Azur, 夜'",
        "frame_name LIKE '%\\_7' ESCAPE '\\'",
        "scene IN ('${HOME}', '\\${a}', '$', '{[#~(')",
        "-x > 1e3\nAND range_m BETWEEN 0010 AND 20",
        "true",
    ],
)
def test_a_condition_reaches_find_whole(condition):
    for words in ([f"where={condition}"], ["--where", condition]):
        assert configured("find", "run=x", *words).where == condition


def test_a_condition_may_be_quoted_as_in_hydra():
    assert configured("find", "run=x", "where=\"cls_name = 'Car'\"").where == "cls_name = 'Car'"


def types_in(kind):
    return {kind}.union(*map(types_in, get_args(kind)))


def numeric_keys(settings, prefix=""):
    """Each with its name, and the settings that hold it."""
    for entry in fields(settings):
        value = getattr(settings, entry.name)
        if types_in(entry.type) & {int, float}:
            yield prefix + entry.name, entry, settings
        for name, part in value.items() if isinstance(value, dict) else [("", value)]:
            if is_dataclass(part):
                yield from numeric_keys(part, f"{prefix}{entry.name}.{name}".rstrip(".") + ".")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_numeric_key_has_a_rule_that_refuses_nan_and_infinity(command):
    required = {"compare": ["a=x", "b=y"], "find": ["run=x", "where=z"]}
    config = configured(command, *required.get(command, []))
    keys = list(numeric_keys(config))
    assert keys
    assert [name for name, entry, _ in keys if not entry.metadata.get("rule")] == []
    for _, entry, holder in keys:
        value = getattr(holder, entry.name)
        for number in (nan, inf, -inf) if float in types_in(entry.type) else (-1,):
            if isinstance(value, dict):
                bad = dict.fromkeys(value, number)
            else:
                bad = [number] if "list" in str(entry.type) else number
            with pytest.raises(InputError, match=f"^{entry.name}="):
                check(replace(holder, **{entry.name: bad}))


@pytest.mark.parametrize(
    "words",
    [
        "analyze ignore.min_covered_share=0",
        "analyze ignore.min_inside_share=30",
        "analyze roi.roi0.conf=nan",
        "analyze roi.roi1.scale=null",
        "analyze roi.roi1.window=[9,0,5,5]",
        "analyze bins.lateral_limit_m=-30",
        "analyze bootstrap.resamples=19",
        "analyze match_distance_m=0",
        "analyze data.cameras=[CAM_FRONT,CAM_FRONT]",
        "compare bootstrap.resamples=50 bootstrap.level=0.99 a=x b=y",
        "track tracker=given ckpt=best.pt",
        "track world.lateral_noise_m=0 world.bearing_noise_rad=0",
        "train alias=v1 register=cars",
        "train alias=best",
        "train register=team/cars",
    ],
)
def test_nonsense_is_refused_with_its_key(words):
    command, *overrides = words.split()
    with pytest.raises(InputError, match="^" + re.escape(overrides[0].split("=")[0] + "=")):
        configured(command, *overrides)


def test_a_misspelt_name_in_a_map_of_numbers_is_refused():
    with pytest.raises(InputError, match=r"mono3d\.loss=.*dept.*no other name"):
        configured("train", "mono3d.loss.dept=1")


def test_unusual_but_sound_values_are_taken():
    words = "conf=-3", "iou=0.05", "bootstrap.resamples=20", "ignore.min_inside_share=0"
    config = configured("analyze", *words, "match_distance_m=0", "match_distance_share=0.1")
    assert (config.conf, config.bootstrap.resamples) == (-3, 20)


def test_names_and_aliases_are_taken_exactly_where_the_registry_takes_them():
    client = store()

    def is_taken(action, *arguments):
        try:
            action(*arguments)
        except MlflowException:
            return False
        return True

    for name in ("my cars", "车", "a.b", ".a", ".", "..a", " ", "a/b", "a:b", "a@b"):
        assert MODEL_NAME.holds(name) == is_taken(client.create_registered_model, name), name
    version = client.create_model_version("my cars", "weights").version
    for alias in ("best-2", "v", "v1a", "最好", "v1", "V20", "Latest", "a b", "1.0", "a" * 256):
        taken = is_taken(client.set_registered_model_alias, "my cars", alias, version)
        assert ALIAS.holds(alias) == taken, alias
