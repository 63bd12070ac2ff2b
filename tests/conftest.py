import gc
import os
import re
import sys
import venv

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

AMBIENT = re.compile(
    r"SAI_|XDG_|OLLAMA_|AZURE_|AWS_(?!EC2_METADATA_DISABLED|CA_)|GOOGLE_|CLOUD_ML_|ANTHROPIC_"
    r"|.*_API_(KEY|TOKEN)$|.*_BASE_URL$|NO_COLOR$|PYTHONPATH$|VIRTUAL_ENV$"
)
# The cloud libraries would otherwise ask the machine's metadata service. Google's reads its switch on import.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
# What is on PATH can run in the sandbox.
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
# The libraries under test leave millions of lasting objects, and each pass over them all takes a quarter of a second.
gc.set_threshold(100_000)


def pytest_sessionfinish():
    gc.freeze()  # pytest and Python would each make several more passes on the way out.


def pytest_addoption(parser):
    parser.addoption("--without-overlays", action="store_true", help="run as on a machine that cannot mount them")


@pytest.fixture(autouse=True)
def overlays(request, home, monkeypatch):
    if request.config.getoption("--without-overlays"):
        monkeypatch.setenv("SAI_OVERLAY", "false")
        monkeypatch.setattr("sai.workspace.overlay.Overlay.problem", lambda _: "the tests run without them")


@pytest.fixture
def with_overlays(request):
    if request.config.getoption("--without-overlays") or sys.platform != "linux":
        pytest.skip("it takes an overlay")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home folder, and none of the developer's keys or settings."""
    folder = tmp_path_factory.mktemp("home")
    (folder / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    for name in filter(AMBIENT.match, list(os.environ)):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    # The plugins among sai's own dependencies would add two seconds to each pytest that a test starts.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    # This one collects garbage at the end of each run, which is slow beside a tiny suite.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:unraisableexception")
    # With an empty cache, `go test` would first vet the standard library.
    monkeypatch.setenv("GOFLAGS", "-vet=off")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    return folder


@pytest.fixture(scope="session")
def empty_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    return folder


@pytest.fixture
def plain_python(empty_venv, monkeypatch):
    """`python3` lacks pytest, so sai finds unittest, which starts in a third of the time."""
    others = [folder for folder in os.get_exec_path() if not os.path.exists(f"{folder}/pytest")]
    monkeypatch.setenv("PATH", os.pathsep.join([f"{empty_venv}/bin", *others, os.defpath]))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    """An empty project folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    return folder
