import asyncio
import importlib
import inspect
import sys

import pytest

from harness.sessc import sessc


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """Generates and imports the package of one role."""
    packages = {}

    def load(protocol, role):
        if (protocol, role) not in packages:
            folder = tmp_path_factory.mktemp("package")
            sessc("compile", protocol, "--role", role, "--target", "python", "-o", folder)
            sys.path.insert(0, str(folder))
            (marker,) = folder.glob("*/py.typed")
            packages[protocol, role] = importlib.import_module(marker.parent.name)
        return packages[protocol, role]

    return load


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an `async def` test on an event loop of its own."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True
