import os
import sys

if __name__ == "__main__":
    # `python -m` puts the user's folder first, where a `signal.py` or `types.py` would run in place of Python's own.
    if os.path.isdir(sys.path[0] or os.curdir) and os.path.samefile(sys.path[0] or os.curdir, os.curdir):
        del sys.path[0]
    from torchlift.cli import main

    main()
