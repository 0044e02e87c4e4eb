import sys

from fuzzer.command import main

sys.exit(main())
