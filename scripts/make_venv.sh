#!/bin/sh
# make_venv.sh FOLDER PYTHON: leaves in FOLDER an environment with pip, of a Python that is new enough.
# It prefers the one that is there, and then PYTHON. A Mac's own python3 is 3.9.
folder=$1

is_new_enough() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

if is_new_enough "$folder/bin/python" && [ -x "$folder/bin/pip" ]; then
    exit
fi
for python in "$2" python3.14 python3.13 python3.12 python3.11 python3 python; do
    if is_new_enough "$python"; then
        [ "$python" = "$2" ] || echo "$2 is not Python 3.11 or later, so $python is used"
        # An environment keeps the Python that first made it.
        if [ -f "$folder/pyvenv.cfg" ] && ! is_new_enough "$folder/bin/python"; then
            exec "$python" -m venv --clear "$folder"
        fi
        exec "$python" -m venv "$folder"
    fi
done
echo "Wootz needs Python 3.11 or later. Install one, or name it: make demo PYTHON=/path/to/python" >&2
exit 1
