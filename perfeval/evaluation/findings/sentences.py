"""A finding as one sentence."""

import re
from collections.abc import Iterator

from perfeval.core.messages import Language
from perfeval.evaluation.findings.terms import MOST_NAMED, TAG, USERS, Term, Value, literal

Rates = tuple[float | None, ...]  # of one run, or of a and b
# Chinese sets Latin words and numbers off by spaces, but not from its own punctuation.
SPACE_AT_PUNCTUATION = re.compile("^ | (?=[、，（])|(?<=[，；]) ")


def sentence(
    kind: str,
    terms: tuple[Term, ...],
    among: tuple[Term, ...],
    rates: tuple[Rates, Rates],
    limit: float | None,
    language: Language,
) -> str:
    """The rates are the subset's, and those of the other objects that meet `among`."""
    say, (inside, beside) = language.say, rates
    classes = next((term for term in terms if term.is_class), None)
    noun = _noun(classes, language)
    if not among:
        others = say("finding.other_objects")
    elif among[0] != classes:
        others = say("finding.other", noun=say("finding.predicted_objects"))
    else:
        others = say("finding.other" if among[0].relation == "=" else "finding.others", noun=noun)
    values = {
        "objects": _described(noun, [term for term in terms if not term.is_class], language),
        "others": others,
        "limit": limit,
        **{f"inside_{run}": percent(rate) for run, rate in zip("ba", inside[::-1], strict=False)},
        **{f"beside_{run}": percent(rate) for run, rate in zip("ba", beside[::-1], strict=False)},
    }
    keys = [kind]
    if len(inside) > 1:
        keys = [f"{kind}.paired", "full_stop" if None in beside else "elsewhere"]
    text = "".join(say(f"finding.{key}", **values) for key in keys)
    return SPACE_AT_PUNCTUATION.sub("", text)


def percent(share: float | None) -> str:
    """Only none is 0 %, and only all is 100 %."""
    if share is None:
        return "–"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1 %" if share < 0.5 else ">99.9 %"
    return f"{100 * share:.{int(0 < share < 0.01 or 0.99 < share < 1)}f} %"


def _noun(classes: Term | None, language: Language) -> str:
    if classes is None:
        return language.say("finding.objects")
    if classes.means_predicted:
        return language.say("finding.predicted_objects")
    names = classes.value if isinstance(classes.value, tuple) else (str(classes.value),)
    if len(names) > MOST_NAMED:
        return language.say("finding.many_classes", count=len(names))
    keys = [f"finding.class.{name.lower()}" for name in names]
    if all(key in language.messages for key in keys):
        return _listed(list(map(language.say, keys)), language)
    return language.say("finding.of_class", names=_listed(list(names), language, "finding.or"))


def _described(noun: str, terms: list[Term], language: Language) -> str:
    """Places come first, as in "cars beyond 30 m at night with a length under 4 m"."""
    phrases = list(_phrases(terms, language))
    places = [text for text, is_trait in phrases if not is_trait]
    if traits := [text for text, is_trait in phrases if is_trait]:
        places.append(language.say("finding.with", traits=_listed(traits, language, "finding.too")))
    if not places:
        return noun
    joined = language.say("finding.between_places").join(places)
    return language.say("finding.described", noun=noun, places=joined)


def _phrases(terms: list[Term], language: Language) -> Iterator[tuple[str, bool]]:
    """Each with whether it is a trait, which follows "with"."""
    for quantity in dict.fromkeys(term.quantity for term in terms):
        values = {term.relation: term.value for term in terms if term.quantity == quantity}
        words: dict[str, object] = {"name": quantity.name}
        if "=" in values:
            value = values["="]
            words["value"] = _number(value) if isinstance(value, float) else value
            if value == "":
                words["value"] = '""'
            relation = str(value).lower() if isinstance(value, bool) else "is"
            # A user's value is never part of a key.
            specific = [] if quantity.key in (USERS, TAG) else [f"is.{words['value']}"]
        else:
            low, high = values.get(">="), values.get("<")
            relation = "from" if high is None else "under" if low is None else "between"
            bound = float(high if low is None else low)  # type: ignore[arg-type]
            words |= {"low": _number(low), "high": _number(high), "size": _number(abs(bound))}
            specific = [f"{relation}.{'negative' if bound < 0 else _number(bound)}"]
        keys = [
            f"finding.{part}{quantity.key}.{ending}"
            for ending in (*specific, relation)
            for part in ("", "trait.")
        ]
        if key := next((key for key in keys if key in language.messages), None):
            yield language.say(key, **words), key.startswith("finding.trait.")
        else:
            yield _trait(quantity.key, relation, words, language), True


def _trait(key: str, relation: str, words: dict[str, object], language: Language) -> str:
    if f"finding.trait.{key}" not in language.messages:
        return language.say(f"finding.column_{relation}", **words)
    title, _, unit = language.say(f"finding.trait.{key}").partition("|")
    return language.say(f"finding.trait_{relation}", **words, title=title, unit=unit)


def _number(value: Value | tuple[str, ...] | None) -> str:
    return "" if value is None else literal(value)


def _listed(words: list[str], language: Language, last: str = "finding.and") -> str:
    leading = language.say("comma").join(words[:-1])
    return language.say(last).join(filter(None, [leading, words[-1]]))
