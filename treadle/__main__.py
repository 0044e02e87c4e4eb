"""`python -m treadle` is the `treadle` command."""

from treadle.tools.cli import main

raise SystemExit(main())
