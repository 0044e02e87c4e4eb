import argparse
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from treadle import OptionError
from treadle.options import Options

USAGE = Path(__file__).parents[2] / "docs" / "usage.md"


def parse_command_line(line):
    parser = argparse.ArgumentParser()
    Options.add_arguments(parser)
    return Options.from_arguments(parser.parse_args(line.split()))


def test_cli_flags_match_keyword_options():
    assert parse_command_line("") == Options()
    line = "-O1 --threads 3 --shape a=b=1x128 --shape s= --disable p --dump-dir d --verify-each"
    assert parse_command_line(line) == Options(
        opt_level=1,
        threads=np.int64(3),
        shapes={"a=b": [1, 128], "s": ()},
        disable="p",
        dump_dir="d",
        verify_each=True,
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"optlevel": 1}, "unknown option 'optlevel'; did you mean 'opt_level'?"),
        ({"zzz": 1}, "unknown option 'zzz'; use opt_level, target, threads"),
        ({"opt_level": 3}, "option opt_level: expected a whole number from 0 to 2, got 3"),
        ({"opt_level": None}, "option opt_level: expected a whole number from 0 to 2, got None"),
        ({"threads": True}, "option threads: expected a whole number from 1 to 256, got True"),
        ({"target": "gpu"}, "option target: expected one of host, x86-64-v3"),
        ({"verify_each": "no"}, "option verify_each: expected True or False, got 'no'"),
        ({"shapes": {"x": (-1,)}}, "option shapes: expected sizes by input name"),
        ({"shapes": {"x": "1x2"}}, "option shapes: expected sizes by input name"),
        ({"shapes": (1, 2)}, "option shapes: expected sizes by input name"),
    ],
)
def test_invalid_option_is_rejected(keywords, message):
    with pytest.raises(OptionError) as caught:
        Options.from_keywords(keywords)
    assert str(caught.value).startswith(message)


@pytest.mark.parametrize("option", [option.name for option in fields(Options)])
def test_every_option_is_documented(option):
    assert f"| `{option}` |" in USAGE.read_text()
