"""Public data sets, and simulated ones whose true means are known."""

from __future__ import annotations

import os
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from assuremodels._tools import arguments
from assuremodels.data import Units
from assuremodels.errors import DataError
from assuremodels.families import get_family
from assuremodels.mixing import npmle
from assuremodels.priors import ClosePrior

__all__ = ["calibrated_atlas", "load", "simulated_arms", "simulated_pupils", "simulated_tracts"]

_BINS = 20  # the calibrated Atlas fits a prior in each of this many bins of the standard error
_TIMEOUT = 30.0  # seconds that a server may stay silent
_WAITS = (1.0, 2.0, 4.0)  # seconds before each further try
# The HTTP statuses of failures that may be temporary.
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_HOST = "https://raw.githubusercontent.com"
_PAPER = "tsudijon/CompoundWelfareMaximization"
_APPLICATIONS = f"{_PAPER}/ec6a7c73c56d836724a4645facff2d452dc919fa/empirical_analyses"


class _Source(NamedTuple):
    """Where a public data set is published, and what a sound copy of it looks like.

    `path` is under `_HOST`, and `sha256` is the checksum if one is known. A copy must have the
    numeric `columns` and one of the numbers of `rows`, after `skip` lines of preamble.
    """

    path: str
    sha256: str | None
    columns: tuple[str, ...]
    rows: tuple[int, ...]
    skip: int = 0


_SOURCES = {
    "opportunity_atlas": _Source(
        f"{_APPLICATIONS}/oa/data/OA_kfr_black_pooled_p25.csv",
        None,
        ("kfr_black_pooled_p25", "kfr_black_pooled_p25_se"),
        (13_600, 10_056),  # the paper's application, and the sample of its simulation
    ),
    "firms": _Source(
        f"{_APPLICATIONS}/firms/data/white_posterior_features.csv",
        None,
        ("est", "se", "post_mean_beta"),
        (108,),
    ),
    "experiments": _Source(
        f"{_PAPER}/019b96bdd865d2437ecf0f9d18e578642b02cb32/empirical_analyses/data/"
        "example_te_data.csv",
        "b5d916a5efccf736256ee940de875d83ca8d57c045e689a42f5d6539508eb201",
        ("treatment_effects", "standard_errors"),
        (331,),
    ),
    "kidney_cancer": _Source(
        "robinryder/BDA-kidney/a9a59a25111243b49cb3ee2aa9da52fdb0a35fde/KidneyCancerClean.csv",
        "e91233379946e949c0a7dcd3c7b0a662cf4db7b7784bcabcdd1dca385fb0b996",
        ("dc", "pop", "dc.2", "pop.2"),
        (3_110,),
        skip=4,
    ),
}


def _read(path: Path, source: _Source) -> pd.DataFrame:
    """Read a data set's CSV file, and refuse it unless it has the expected columns and rows."""
    table = pd.read_csv(path, skiprows=source.skip).dropna(how="all").reset_index(drop=True)
    for name in source.columns:
        if name not in table or not pd.api.types.is_numeric_dtype(table[name]):
            raise DataError(f"it has no column of numbers named '{name}'")
    if len(table) not in source.rows:
        expected = " or ".join(f"{rows:,}" for rows in source.rows)
        raise DataError(f"it has {len(table):,} rows, not {expected}")
    return table.loc[:, ~table.columns.str.startswith("Unnamed:")]


def _fetch(url: str, path: str) -> None:
    """Download `url` to `path`, waiting and trying again after a failure that may be temporary."""
    import pooch

    for wait in (*_WAITS, None):
        try:
            return pooch.HTTPDownloader(timeout=_TIMEOUT)(url, path, None)
        except OSError as error:  # which covers those of requests
            response = getattr(error, "response", None)
            refused = response is not None and response.status_code not in _PASSING
            if refused or wait is None:
                raise
            time.sleep(wait)


def _cached(url: str, path: Path, source: _Source) -> pd.DataFrame:
    """The data set from the cache at `path`, downloaded from `url` if no sound copy is there.

    A cached file that fails its checks is renamed, not deleted. A download is kept only if it
    passes them, and its checksum is saved beside it to detect later changes.
    """
    import pooch

    def checked(address: str, partial: str, cache: object) -> None:
        """A downloader for pooch that raises, so that nothing is kept, if the file is unsound."""
        _fetch(address, partial)
        _read(Path(partial), source)

    receipt = path.with_suffix(".sha256")  # of the download; a file put here by hand has none
    if path.exists():
        digest = pooch.file_hash(path)
        expected = source.sha256 or (receipt.read_text("latin-1") if receipt.exists() else digest)
        with suppress(ValueError):
            if digest == expected:
                return _read(path, source)
        # It may be the user's own file, or their edit of a download.
        kept = path.replace(path.with_suffix(f".{digest[:8]}.csv"))
        message = f"{path} is not the data set as published. It was renamed {kept.name}."
        warnings.warn(message, stacklevel=3)
    receipt.unlink(missing_ok=True)
    pooch.retrieve(url, source.sha256, path.name, path.parent, downloader=checked)
    receipt.write_text(pooch.file_hash(path), "ascii")
    return _read(path, source)


def _cache_folder() -> Path:
    """The folder for downloaded data sets, in the operating system's cache for this user."""
    import pooch

    return Path(pooch.os_cache("assuremodels"))


def load(name: str) -> pd.DataFrame:
    """A public data set: "opportunity_atlas", "firms", "experiments" or "kidney_cancer".

    It is read from ``<name>.csv`` in the folder that the environment variable
    ``ASSUREMODELS_DATA`` names. Without that variable it is downloaded once and cached. Either way
    its columns and number of rows are checked, and a download's checksum where one is known. A
    cached file that fails these checks is renamed, with a warning, and downloaded again.

    Parameters
    ----------
    name
        The data set.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> firms = am.datasets.load("firms")  # doctest: +SKIP
    """
    name = "opportunity_atlas" if name == "atlas" else name
    if name not in _SOURCES:
        raise ValueError(f"There is no data set {name!r}. Use one of {list(_SOURCES)}.")
    source, folder = _SOURCES[name], os.environ.get("ASSUREMODELS_DATA")
    url = f"{_HOST}/{source.path}"
    path = (Path(folder).expanduser() if folder else _cache_folder()) / f"{name}.csv"
    try:
        return _read(path, source) if folder else _cached(url, path, source)
    except (OSError, ValueError) as error:
        raise DataError(
            f"The data set '{name}' could not be loaded ({error}). Download {url} and save it as "
            f"{path.name} in the folder {path.parent}."
        ) from error


def simulated_tracts(n: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Simulated census tracts, shaped like the Opportunity Atlas but holding none of its data.

    Noisier tracts have higher and more varied means, so a single normal prior is wrong for them.

    Parameters
    ----------
    n
        The number of tracts.

    Returns
    -------
    DataFrame
        `estimate` and its standard error `se`; `predictor`, a noisy measure of the mean; `region`;
        `households`; and the `true_mean`, which real data never show.

    Examples
    --------
    >>> tracts = am.datasets.simulated_tracts(500)
    """
    n, rng = arguments.whole(n, "n", 1), np.random.default_rng(seed)
    logs = rng.uniform(-1.15, 1.15, n)
    se = 0.032 * np.exp(logs)
    mu = 0.35 + 0.045 * logs + 0.03 * np.exp(0.3 * logs) * rng.standard_t(8, n)
    columns = {
        "estimate": rng.normal(mu, se),
        "se": se,
        "predictor": mu + 0.04 * rng.standard_t(10, n),
        "region": rng.choice(["North", "South", "East", "West"], n),
        "households": np.ceil(rng.gamma(8, 50 / 8, n) * np.exp(-logs)).astype(np.int64),
        "true_mean": mu,
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(n, name="tract"))


def simulated_pupils(teachers: int = 1_000, seed: int = 0) -> pd.DataFrame:
    """Simulated pupils, in classes of 10 to 30. Each teacher has one to four classes.

    Effects rise over a teacher's first years, and each class has a shock of its own. Better
    teachers get better pupils, so raw means mislead.

    Parameters
    ----------
    teachers
        The number of teachers.

    Returns
    -------
    DataFrame
        `teacher`, `classroom`, `grade`, last year's score `lag`, `score`, the teacher's `years` of
        experience, and the teacher's `true_effect`, which real data never show. That is the
        expected score at the sample's average lag and grades, as `am.estimates` defines it.

    Examples
    --------
    >>> pupils = am.datasets.simulated_pupils(50)
    """
    count, rng = arguments.whole(teachers, "teachers", 2), np.random.default_rng(seed)
    years = rng.integers(0, 25, count)
    effect = 0.05 - 0.25 * np.exp(-years / 4) + 0.15 * rng.standard_normal(count)
    owner = np.repeat(np.arange(count), rng.integers(1, 5, count))
    classroom = np.repeat(np.arange(len(owner)), rng.integers(10, 31, len(owner)))
    teacher, grade = owner[classroom], rng.integers(3, 6, len(owner))[classroom]
    lag = effect[teacher] + rng.standard_normal(len(teacher))
    expected = 0.7 * lag + 0.05 * (grade - 4)
    noise = 0.1 * rng.standard_normal(len(owner))[classroom] + 0.5 * rng.standard_t(8, len(lag))
    columns = {
        "teacher": teacher,
        "classroom": classroom,
        "grade": grade,
        "lag": lag,
        "score": expected + effect[teacher] + noise,
        "years": years[teacher],
        "true_effect": effect[teacher] + expected.mean(),
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(len(lag), name="pupil"))


def simulated_arms(tests: int = 600, seed: int = 0) -> pd.DataFrame:
    """Simulated A/B tests, each of one to five arms and a control. Most arms do a little harm.

    Parameters
    ----------
    tests
        The number of tests.

    Returns
    -------
    DataFrame
        A row for each arm: its `test` and `arm`; its `lift` over the control, in per cent, with
        the standard error `se`; `control_se`, the part of that which is the control's; and the
        `true_lift`, which real data never show.

    Examples
    --------
    >>> arms = am.datasets.simulated_arms(100)
    """
    count, rng = arguments.whole(tests, "tests", 1), np.random.default_rng(seed)
    test = np.repeat(np.arange(count), rng.integers(1, 6, count))
    control = rng.lognormal(-0.6, 0.4, count)[test]
    own = control * rng.lognormal(0.0, 0.1, len(test))
    mu = -0.3 + 0.2 * rng.standard_normal(count)[test] + 0.45 * rng.standard_t(4, len(test))
    columns = {
        "test": test,
        "arm": np.array(list("ABCDE"))[np.arange(len(test)) - np.searchsorted(test, test)],
        "lift": rng.normal(mu, own) - control * rng.standard_normal(count)[test],
        "se": np.hypot(own, control),
        "control_se": control,
        "true_lift": mu,
    }
    return pd.DataFrame(columns)


def calibrated_atlas(seed: int = 0) -> pd.DataFrame:
    """The Atlas's standard errors, with means simulated from a prior fitted to it (section 5.1).

    The prior's mean and variance are CLOSE's, and its shape is the NPMLE within each of 20 bins of
    the standard error. Besides the Atlas's other columns, the result has `se`, the `true_mean`,
    a `predictor` that measures it with noise, and a `noise` column that is unrelated to it.

    Returns
    -------
    DataFrame

    Examples
    --------
    >>> atlas = am.datasets.calibrated_atlas()  # doctest: +SKIP
    """
    columns = list(_SOURCES["opportunity_atlas"].columns)
    atlas = load("opportunity_atlas").dropna(subset=columns)
    y, se = (atlas[name].to_numpy(dtype=float) for name in columns)
    units, rng = Units.of(y, se), np.random.default_rng(seed)
    prior = ClosePrior.fit(get_family("gaussian"), units, None)
    mean, spread = prior.mean(units), np.sqrt(prior.variance(units))
    standard = np.empty(len(y))
    for rows in np.array_split(np.argsort(se, kind="stable"), _BINS):
        shape = npmle(((y - mean) / spread)[rows], (se / spread)[rows])
        standard[rows] = rng.choice(shape.support, len(rows), p=shape.weights)
    mu = mean + spread * standard
    return atlas.drop(columns=columns).assign(
        se=se,
        true_mean=mu,
        predictor=mu + 0.04 * rng.standard_t(10, len(y)),
        noise=0.1 * rng.standard_t(10, len(y)),
    )


def __dir__() -> list[str]:
    return __all__
