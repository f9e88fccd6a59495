"""The `--only` option."""

import argparse

from programs import CORE, WORKLOADS


def add_only(parser, default="all"):
    parser.add_argument(
        "--only",
        type=_programs_named,
        default=default,
        metavar="A,B",
        help="names or groups of programs, `core` for the short list, or `all` (default: %(default)s)",
    )


def _programs_named(text):
    words = {word.strip() for word in text.split(",")}
    labels = {name: {name, group, "all", *["core"] * (name in CORE)} for name, (group, *_) in WORKLOADS.items()}
    if unknown := words.difference(*labels.values()):
        raise argparse.ArgumentTypeError(f"no program or group is named {', '.join(map(repr, sorted(unknown)))}")
    return [name for name in WORKLOADS if words & labels[name]]
