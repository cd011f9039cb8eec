import pytest

from perfeval import analyze
from tests.api.given import WORDS, tables


@pytest.fixture(scope="session")
def result():
    return analyze(*WORDS, "run_name=good", **tables())
