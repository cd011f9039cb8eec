import pytest

from tests.explorer.browsing import write_runs


@pytest.fixture(scope="package")
def runs(tmp_path_factory):
    # What DuckDB would take for a pattern, a partition and the end of a text.
    folder = tmp_path_factory.mktemp("explored") / "outcome=it's [1]"
    folder.mkdir()
    write_runs(folder)
    return folder
