"""Every way of getting hushgate ends with a delivered message."""

import os
import shutil
import subprocess
import sys
import zipfile

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.support.process import CHECKOUT, wait_until

pytestmark = pytest.mark.timeout(300)


def run(*argv, **options):
    done = subprocess.run([str(word) for word in argv], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def offline_pip(monkeypatch):
    wheels = CHECKOUT / ".venv" / "wheels"
    if not wheels.is_dir():
        pytest.skip("there are no packages to install from; `make test` fetches them")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for name, value in {"NO_INDEX": 1, "FIND_LINKS": wheels.as_uri(), "DISABLE_PIP_VERSION_CHECK": 1}.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))


@pytest.fixture
def source(tmp_path, needs):
    """What a clone would hold if the working tree were committed now."""
    git, folder = needs("git"), tmp_path / "source"
    shutil.copytree(CHECKOUT, folder, ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", "__pycache__"))
    plain = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "--all"], ["clean", "-dfX"], ["commit", "--message", "Snapshot"]):
        run(git, *identity, *arguments, cwd=folder, env=plain)
    return folder


def install(hushgate, requirement):
    environment = hushgate.folder / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-compile", requirement)
    hushgate.command = [environment / "bin/hushgate"]


def test_installed_from_a_built_wheel_it_delivers_to_telegram(offline_pip, source, hushgate, live_telegram, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source)
    (wheel,) = tmp_path.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as packed:
        names = [name for name in packed.namelist() if ".dist-info/" not in name]
    assert {name.split("/")[0] for name in names} == {"hushgate"}
    # Templates, SQL and prompts too: every file of each package.
    paths = {name.removeprefix("hushgate/_app/") for name in names}
    assert paths == set(run("git", "ls-files", *{path.split("/")[0] for path in paths}, cwd=source).splitlines())
    shutil.rmtree(source)
    install(hushgate, wheel)
    python = hushgate.command[0].with_name("python")
    run(python, "-c", "import hushgate, actors.triage.spans", cwd=hushgate.folder)
    hushgate.configure(platforms={"telegram": live_telegram.settings})
    gateway = hushgate.start()

    gateway.wait_for_receipt(hushgate.ok("send", "from a wheel", "--json").json["flowId"])

    (ping,) = live_telegram.pings
    assert "from a wheel" in ping.text

    async def notify():
        served = StdioServerParameters(command=str(hushgate.command[0]), args=["mcp", "--config", str(hushgate.config)])
        async with Client(served) as client:
            await client.call_tool("notify", {"text": "from an agent"})

    anyio.run(notify)
    wait_until(lambda: any("from an agent" in ping.text for ping in live_telegram.pings))


def test_installed_from_a_git_url_it_delivers_to_the_console(offline_pip, source, hushgate):
    install(hushgate, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    hushgate.command = [hushgate.command[0].with_name("python"), "-m", "hushgate"]
    (hushgate.folder / "config.py").write_text("raise SystemExit('the working folder was imported')")
    gateway = hushgate.start()

    gateway.wait_for_receipt(hushgate.ok("send", "from git", "--json").json["flowId"])

    assert "from git" in gateway.console
    assert hushgate.ok("audit", "--json").json["deliveries"] == 1


def test_run_py_starts_the_same_gateway(hushgate):
    gateway = hushgate.start([sys.executable, CHECKOUT / "run.py"])

    gateway.wait_for_receipt(hushgate.ok("send", "through run.py", "--json").json["flowId"])

    assert "through run.py" in gateway.console
    assert gateway.stop() == 0


def test_make_says_what_to_install_when_python_cannot_make_an_environment(source, needs, tmp_path):
    (tmp_path / "ensurepip.py").write_text("raise ImportError('as on Debian without python3-venv')")
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path)}

    argv = [needs("make"), "run", f"PYTHON={sys.executable}"]
    done = subprocess.run(argv, cwd=source, env=environment, capture_output=True, text=True)

    assert done.returncode != 0 and "apt-get install python3-venv" in done.stderr
    assert not (source / ".venv").exists()


@pytest.mark.parametrize("start", ["runpy.run_module('hushgate')", "runpy.run_path('run.py')"])
def test_an_older_python_is_told_in_one_line_what_to_install(start):
    program = f"import runpy, sys; sys.version_info = (3, 13, 0); {start}"

    done = subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, capture_output=True, text=True)

    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "install python3.14" in line
