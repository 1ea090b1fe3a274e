"""Installs a wheel, an sdist and a git URL, each into a new environment, and runs what they hold.

The git URL gives the last commit, and the others the working tree.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


# mypy must accept this, and so must find the mistake that each comment excuses.
PROGRAM = """
import wootz as wz

@wz.kernel
def double(x: wz.Array) -> None:
    x[wz.index()] *= 2

x: wz.Array = wz.zeros(4, wz.float32)
y = 2 * wz.exp(wz.zeros(4))
y = x
with wz.record() as steps:
    double(x, grid=4, group_size=(4,), device="cpu")
steps.replay(2)
double(x, grid=1.5)  # type: ignore[arg-type]
wz.no_such_name  # type: ignore[attr-defined]
"""
EDITOR = """
import jedi
def offered(text): return {found.name for found in jedi.Script(text).complete()}
assert {"grid=", "groups=", "group_size="} <= offered(open("program.py").read() + "double(x, gr")
import wootz
assert set(wootz.__all__) <= offered("import wootz as wz; wz.")
"""


def run(*command, cwd, status=0):
    print("$", *command, flush=True)
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
    environment["WOOTZ_CACHE_DIR"] = str(cwd / "cache")
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{done.stdout}{done.stderr}\nThe status was {done.returncode}, not {status}.")
    return done.stdout + done.stderr


def environment_with(requirement, folder):
    run(sys.executable, "-m", "venv", folder, cwd=folder.parent)
    run(folder / "bin/python", "-m", "pip", "install", requirement, cwd=folder.parent)
    return folder / "bin"


def main(kinds):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if kinds & {"wheel", "sdist"}:
            tools = environment_with("build", scratch / "tools")
            run(tools / "python", "-m", "build", "--outdir", scratch, ROOT, cwd=scratch)
        requirements = {
            "wheel": lambda: f"{next(scratch.glob('*.whl'))}[emulator]",
            "sdist": lambda: next(scratch.glob("*.tar.gz")),
            "git": lambda: f"git+{ROOT.as_uri()}",
        }
        for kind in sorted(kinds):
            wootz = environment_with(requirements[kind](), scratch / kind) / "wootz"
            print(run(wootz, "demo", cwd=scratch))
            if kind == "wheel":
                print(run(wootz, "selftest", "--api-version", "4", cwd=scratch))
                python = wootz.with_name("python")
                run(python, "-m", "pip", "install", "mypy", "jedi", cwd=scratch)
                (scratch / "program.py").write_text(PROGRAM)
                (scratch / "editor.py").write_text(EDITOR)
                run(python, "-m", "mypy", "--strict", "program.py", cwd=scratch)
                run(python, "editor.py", cwd=scratch)
                continue
            refusal = run(wootz, "selftest", "--device", "emulator", cwd=scratch, status=2)
            if "pip install" not in refusal:
                sys.exit(f"Without its extra, the emulator names no command:\n{refusal}")


if __name__ == "__main__":
    main(set(sys.argv[1:]) or {"wheel", "sdist", "git"})
