import shutil

import pytest


@pytest.mark.parametrize("program", ["protoc", "z3"])
def test_the_suite_runs_without(program):
    assert shutil.which(program) is None, "run the suite with scripts/test, which hides it"
