"""Where a run is put together, so that a killed one resumes and an earlier one stays whole until it is replaced."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pixmill.output import atomic, check_output
from pixmill.training import hardware
from pixmill.training.run import METRICS, REPORT, SPEC, SPLITS, UNFINISHED, WEIGHTS, Json, read_json, write_json

_JOB = "job.json"
_FOLDS = f"fold-*/{SPEC}"


def check(out: Path, force: bool, inputs: list[str]) -> None:
    """Refuse `out` unless it is new, empty, a run to resume, or forced."""
    if out.exists() and not out.is_dir():
        raise FileExistsError(f"{out} is a file, and a run is a folder. Choose another output.")
    free = out.is_dir() and ((out / UNFINISHED / _JOB).exists() or not any(out.iterdir()))
    check_output(out, force or free, inputs)


@contextmanager
def workspace(out: Path, job: Json, force: bool) -> Iterator[Path]:
    """Yield the folder to fill, as a stopped run of the same `job` left it. What it holds then becomes `out`."""
    work = out / UNFINISHED
    hardware.from_leader(lambda: _begin(work, json.loads(json.dumps(job, default=str)), force))
    try:
        yield work
    except BaseException:
        if hardware.is_leader() and not any(work.rglob("*.pt")):  # nothing to resume
            shutil.rmtree(work)
            if not any(out.iterdir()):
                out.rmdir()
        raise
    hardware.from_leader(lambda: _finish(work, force))


def _begin(work: Path, job: Json, force: bool) -> None:
    if (work / _JOB).exists():
        if (earlier := read_json(work / _JOB)) == job:
            return
        if not force:
            changed = [
                f"{key} was {earlier.get(key)} and is now {job[key]}" for key in job if earlier.get(key) != job[key]
            ]
            raise FileExistsError(
                f"{work.parent} holds a stopped run of another job: {'; '.join(changed)}. "
                "Repeat that job to resume it, or pass --force (force=True in Python) to start again."
            )
    with atomic(work, force=True) as folder:
        folder.mkdir()
        write_json(folder / _JOB, job)


def _finish(work: Path, force: bool) -> None:
    out = work.parent
    with atomic(out, force=True) as folder:
        if not force:  # keep what the user put there meanwhile, such as a log, but nothing of an earlier run
            ours = [
                UNFINISHED,
                SPEC,
                WEIGHTS,
                METRICS,
                REPORT,
                SPLITS,
                *(spec.parent.name for spec in out.glob(_FOLDS)),
            ]
            shutil.copytree(out, folder, symlinks=True, ignore=lambda at, _: ours if Path(at) == out else [])
        shutil.copytree(work, folder, ignore=shutil.ignore_patterns(_JOB, "*.pt", ".pixmill-*"), dirs_exist_ok=True)
