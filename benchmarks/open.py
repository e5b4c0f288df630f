"""`pm.open` on a list of a million entries, against reading the list and splitting its lines.

    python benchmarks/open.py [ENTRIES]

Each figure is the best of five fresh processes, with imports done before the clock starts.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LINES = {
    "path id": "train/n{0:08}/n{0:08}_{1}.JPEG {0}\n",
    "image mask": "images/city{0}/frame_{1}.png masks/city{0}/frame_{1}.png\n",
}


def measure(kind: str, folder: Path) -> None:
    if kind == "pixmill":
        from pixmill import open as work
    else:

        def work(folder):
            lines = (folder / "train.txt").read_text().splitlines()
            return lines if kind == "lines" else [line.rsplit(" ", 1) for line in lines]

    start = time.perf_counter()
    result = work(folder)
    seconds = time.perf_counter() - start
    unit = 2**20 if sys.platform == "darwin" else 2**10
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit, len(result)]))


def best(kind: str, folder: str) -> list[float]:
    command = [sys.executable, __file__, "--measure", kind, folder]
    return min(json.loads(subprocess.check_output(command)) for _ in range(5))


def main(entries: int) -> None:
    for name, line in LINES.items():
        with tempfile.TemporaryDirectory() as folder:
            with Path(folder, "train.txt").open("w") as file:
                file.writelines(line.format(number % 1000, number) for number in range(entries))
            seconds, megabytes, items = best("pixmill", folder)
            print(
                f"{name}: {items:,} entries in {seconds:.3f} s, {megabytes:.0f} MB in all (target: 300); "
                f"{seconds / best('fields', folder)[0]:.2f}x splitting into fields, "
                f"{seconds / best('lines', folder)[0]:.2f}x splitting into lines alone (target: under 3x)"
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(sys.argv[2], Path(sys.argv[3]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
