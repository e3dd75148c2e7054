import shutil

import pytest

from tests.rig.world import PROVIDERS, World


@pytest.fixture
def bare():
    """A home in which turnout has not run yet."""
    world = World()
    yield world
    log = world.home / ".local/state/turnout/controld.log"
    faults = log.read_text() if log.is_file() else ""
    world.close()
    if "Traceback" in faults:
        pytest.fail(faults[:4000], pytrace=False)


@pytest.fixture
def world(bare):
    """The shims, and the accounts main, work and spare for both providers."""
    return bare.enable("work", "spare")


@pytest.fixture
def fake(world):
    """The same, with the stand-in for both CLIs."""
    return world.stand_in()


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        if missing := [
            program
            for program in mark.args
            if not shutil.which(program, path="/usr/bin:/bin:/usr/sbin")
        ]:
            pytest.skip(f"{', '.join(missing)} is not installed")
