"""The script with which every target of `make` starts, among stand-ins for Python."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/make_venv.sh"
PYTHON = """#!{real} -IS
import os, shutil, sys
sys.version_info = {version}
if sys.argv[1] == "-c":
    exec(sys.argv[2])
folder = sys.argv[-1]
if "--clear" in sys.argv:
    shutil.rmtree(folder)
os.makedirs(folder + "/bin", exist_ok=True)
open(folder + "/pyvenv.cfg", "w").close()
for name in ("python", "pip"):
    if not os.path.exists(path := folder + "/bin/" + name):
        os.symlink(sys.argv[0], path)
"""


@pytest.fixture
def machine(tmp_path):
    def install(name, version):
        (tmp_path / name).write_text(PYTHON.format(real=sys.executable, version=version))
        (tmp_path / name).chmod(0o755)
        return tmp_path / name

    def run():
        command = [shutil.which("sh"), SCRIPT, tmp_path / "a venv", "python3"]
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    return install, run, tmp_path / "a venv"


def test_with_only_an_old_python_it_says_which_it_needs_and_a_retry_works(machine):
    install, run, venv = machine
    install("python3", (3, 9))
    failed = run()
    assert failed.returncode == 1 and "Python 3.11 or later" in failed.stderr and not venv.exists()
    install("python3.12", (3, 12))
    assert "python3.12 is used" in run().stdout
    assert (venv / "bin/python").resolve().name == "python3.12"


def test_an_environment_of_an_old_python_is_replaced_and_a_good_one_kept(machine):
    install, run, venv = machine
    subprocess.run([install("python3", (3, 10)), "-m", "venv", venv], check=True)
    install("python3.11", (3, 11))
    assert run().returncode == 0 and (venv / "bin/python").resolve().name == "python3.11"
    (venv / "kept").touch()
    (venv / "bin/pip").unlink()
    assert run().returncode == 0 and (venv / "kept").exists() and (venv / "bin/pip").exists()
