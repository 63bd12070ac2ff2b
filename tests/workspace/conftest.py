import pytest

from support.desk import Desk


@pytest.fixture
def desk_for():
    desks = []

    def make(*arguments, **options):
        desks.append(Desk(*arguments, **options))
        return desks[-1]

    yield make
    for each in desks:
        each.sandbox.close()


@pytest.fixture
def desk(project, desk_for):
    return desk_for(project)


@pytest.fixture(params=["overlay", "clone", "in place"])
def way(request):
    """Commands run in place where there is no sandbox, as they do on macOS."""
    if request.param == "overlay" and request.config.getoption("--without-overlays"):
        pytest.skip("needs overlays")
    return request.param


@pytest.fixture(params=["overlay", "clone"])
def private_way(request):
    return request.param
