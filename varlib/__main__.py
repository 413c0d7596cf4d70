"""``python -m varlib run PROGRAM``, and without ``run`` the demonstration."""

import sys

if __name__ == "__main__":
    if sys.argv[1:2] == ["run"]:
        from varlib._alias.run import run

        run(sys.argv[2:])
    else:
        from varlib._demo import main

        sys.exit(main())
