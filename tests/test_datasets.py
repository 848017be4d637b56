"""Loading data sets, from a folder and from a server on loopback. The files are made up."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import assuremodels as am
from assuremodels import datasets

FIRMS = pd.DataFrame({"est": np.arange(108.0), "se": 1.0, "post_mean_beta": 0.0})


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The path at which a loopback server would find the firms' file."""
    root = tmp_path / "server"
    path = root / datasets._SOURCES["firms"].path
    path.parent.mkdir(parents=True)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.delenv("ASSUREMODELS_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(datasets, "_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(datasets, "_cache_folder", lambda: tmp_path / "cache")
        yield path
        server.shutdown()


def test_a_download_is_cached(served):
    FIRMS.to_csv(served)
    assert datasets.load("firms").equals(FIRMS)
    served.unlink()
    assert datasets.load("firms").equals(FIRMS)


@pytest.mark.parametrize("text", [None, "", "<html>Sign in</html>", FIRMS[:50].to_csv()])
def test_a_failed_download_says_where_to_put_the_file_and_is_not_kept(served, tmp_path, text):
    if text is not None:
        served.write_text(text)
    with pytest.raises(am.DataError) as error:
        datasets.load("firms")
    assert f"{datasets._HOST}/tsudijon" in str(error.value) and str(tmp_path / "cache") in str(
        error.value
    )
    FIRMS.to_csv(served)
    assert datasets.load("firms").equals(FIRMS)


def test_a_known_checksum_is_verified(served, monkeypatch):
    digest = hashlib.sha256(FIRMS.to_csv().encode()).hexdigest()
    monkeypatch.setitem(
        datasets._SOURCES, "firms", datasets._SOURCES["firms"]._replace(sha256=digest)
    )
    FIRMS.assign(se=2.0).to_csv(served)
    with pytest.raises(am.DataError, match="SHA256"):
        datasets.load("firms")
    served.write_bytes(FIRMS.to_csv().encode())
    assert datasets.load("firms").equals(FIRMS)


@pytest.mark.parametrize("rows", [10_056, 13_600])
def test_the_folder_may_hold_either_atlas(rows, tmp_path, monkeypatch):
    monkeypatch.setenv("ASSUREMODELS_DATA", str(tmp_path))
    with pytest.raises(am.DataError, match=r"opportunity_atlas\.csv"):
        datasets.load("opportunity_atlas")
    atlas = pd.DataFrame({"kfr_black_pooled_p25": np.zeros(rows), "kfr_black_pooled_p25_se": 1.0})
    atlas.to_csv(tmp_path / "opportunity_atlas.csv")
    assert datasets.load("opportunity_atlas").equals(atlas)


@pytest.mark.parametrize("name", list(datasets._SOURCES))
def test_the_public_files_pass_their_checks(public_data, name):
    assert len(public_data(name)) == len(datasets.load(name))


def test_the_example_file_is_the_generators_output():
    saved = pd.read_csv(
        Path(__file__).parents[1] / "data" / "simulated_tracts.csv", index_col="tract"
    )
    tracts = datasets.simulated_tracts(2000)
    pd.testing.assert_frame_equal(saved, tracts, atol=1e-6, check_dtype=False)
    assert ((tracts.estimate - tracts.true_mean) / tracts.se).std() == pytest.approx(1, abs=0.05)
