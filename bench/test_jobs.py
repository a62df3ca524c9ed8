"""Time each job's contenders in turn. track.py compares them."""

import functools
import time

import pytest
from jobs import chunks, domains, fits, kernels, linear, loess, selection, studies, tables

JOBS = {
    f"{job.section}: {job.name}": job
    for part in (kernels, domains, fits, loess, linear, tables, chunks, selection, studies)
    for job in part.jobs()
}

SLOW = ("statsmodels", "GridSearchCV")  # these take seconds or minutes, and are timed once


@functools.lru_cache(maxsize=1)
def inputs_of(name):
    return JOBS[name].inputs()


@pytest.mark.parametrize(
    ("name", "contender"), [(name, who) for name in JOBS for who in JOBS[name].contenders]
)
def test_job(measure, name, contender):
    job, inputs = JOBS[name], inputs_of(name)
    time.sleep(0.2)  # let the last contender's threads stop spinning
    answer, notes = measure(name, job.contenders[contender], *inputs, once=contender in SLOW)
    notes.update(section=job.section, job=job.name, contender=contender, floor=job.floor)
    notes.update(least_bytes=job.least_bytes, least_flops=job.least_flops)
    if job.error and not (isinstance(answer, tuple) and answer[-1] is None):
        notes["error"] = job.error(answer, *inputs)
