"""What summaries say, from a table of messages per language."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from perfeval.core.messages import chinese, english, findings


@dataclass(frozen=True)
class Language:
    code: str
    messages: Mapping[str, str]
    # Words that English has no entry for: it takes them from the registry, or shows the key.
    words: Mapping[str, str]

    def say(self, key: str, /, **values: object) -> str:
        """A text that is no key stands for itself, in every language."""
        return self.messages[key].format(**values) if key in self.messages else key


ENGLISH = Language("en", english.MESSAGES | findings.ENGLISH_MESSAGES, {})
CHINESE = Language("zh", chinese.MESSAGES | findings.CHINESE_MESSAGES, chinese.WORDS)


@dataclass(frozen=True)
class Message:
    """Something to say, before the language is known."""

    key: str
    values: Mapping[str, object] = field(default_factory=dict)
    warns: bool = False

    def told_in(self, language: Language) -> str:
        """A value that is a list is of texts or of messages, and is told as a list."""
        lists = {
            name: language.say("comma").join(
                part.told_in(language) if isinstance(part, Message) else part for part in value
            )
            for name, value in self.values.items()
            if isinstance(value, list)
        }
        return language.say(self.key, **{**self.values, **lists})

    def __str__(self) -> str:
        return self.told_in(ENGLISH)
