"""Run all benchmarks, or the named ones. `python -m benchmarks.NAME --help` shows one's options."""

import argparse
import subprocess
import sys

NAMES = (
    "real_text",
    "translation",
    "shortlist",
    "sockeye",
    "exported",
    "bert",
    "vision",
    "training",
    "migration",
    "scaling",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    # Before Python 3.12, argparse's `choices` refuses an empty list.
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(NAMES)}.")
    failed = []
    for name in names:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
