"""A command line, taken apart by either shell's parser."""

from typing import NamedTuple


class Command(NamedTuple):
    words: list[str]
    is_literal: bool = True  # no word is filled in as it runs
    is_piped: bool = False  # it reads the output of the command before it


UNREAD = Command([""])  # stands for syntax that may do anything


class Script(NamedTuple):
    commands: list[Command]  # those inside substitutions and loops too
    targets: list[str]  # the files that output is sent to
    mentions: list[str]  # words of no command: the files that are read as input, and a loop's list
