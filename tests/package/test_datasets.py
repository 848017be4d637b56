"""Loading data sets, from a folder and from a server on loopback. The files are made up."""

import hashlib
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import assuremodels as am
from assuremodels import datasets

FIRMS = pd.DataFrame({"est": np.arange(108.0), "se": 1.0, "post_mean_beta": 0.0})


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "silence":
            time.sleep(0.5)
        elif fault == "cut":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 999\r\n\r\nest,se")
        elif fault:
            self.send_error(fault)
        else:
            super().do_GET()


@pytest.fixture
def faults():
    """What the server does in place of its next answers."""
    return []


@pytest.fixture
def served(tmp_path, monkeypatch, faults):
    """The path at which a loopback server would find the firms' file."""
    root = tmp_path / "server"
    path = root / datasets._SOURCES["firms"].path
    path.parent.mkdir(parents=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        server.faults = faults
        monkeypatch.setattr(datasets, "_WAITS", (0, 0, 0))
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


def test_failures_that_pass_are_tried_again(served, faults):
    FIRMS.to_csv(served)
    faults += [503, "cut", 429]
    assert datasets.load("firms").equals(FIRMS)


@pytest.mark.parametrize(
    ("fault", "tries", "cause"), [(503, 4, "503"), (404, 1, "404"), ("silence", 4, "timed out")]
)
def test_failures_that_last_end_the_download(served, faults, monkeypatch, fault, tries, cause):
    monkeypatch.setattr(datasets, "_TIMEOUT", 0.1 if fault == "silence" else 10)
    faults += [fault] * 9
    with pytest.raises(am.DataError, match=cause):
        datasets.load("firms")
    assert len(faults) == 9 - tries


@pytest.mark.parametrize("damage", [b"", b"\xff\x00\xfe", FIRMS.to_csv().encode()[:-4]])
def test_a_changed_cached_file_is_set_aside_and_replaced(served, tmp_path, damage):
    FIRMS.to_csv(served)
    datasets.load("firms")
    (tmp_path / "cache" / "firms.csv").write_bytes(damage)
    with pytest.warns(UserWarning, match="renamed"):
        assert datasets.load("firms").equals(FIRMS)
    assert [path.read_bytes() for path in tmp_path.glob("cache/firms.*.csv")] == [damage]


def test_a_file_put_in_the_cache_by_hand_is_used_if_it_is_sound(served, tmp_path):
    (tmp_path / "cache").mkdir()
    FIRMS.to_csv(tmp_path / "cache" / "firms.csv")
    assert datasets.load("firms").equals(FIRMS)
    FIRMS[:50].to_csv(tmp_path / "cache" / "firms.csv")
    FIRMS.to_csv(served)
    with pytest.warns(UserWarning, match="renamed"):
        assert datasets.load("firms").equals(FIRMS)
    assert [len(pd.read_csv(path)) for path in tmp_path.glob("cache/firms.*.csv")] == [50]


def test_a_known_checksum_is_verified(served, monkeypatch, tmp_path):
    digest = hashlib.sha256(FIRMS.to_csv().encode()).hexdigest()
    monkeypatch.setitem(
        datasets._SOURCES, "firms", datasets._SOURCES["firms"]._replace(sha256=digest)
    )
    FIRMS.assign(se=2.0).to_csv(served)
    with pytest.raises(am.DataError, match="SHA256"):
        datasets.load("firms")
    served.write_bytes(FIRMS.to_csv().encode())
    (tmp_path / "cache" / "firms.csv").write_text("my own")
    with pytest.warns(UserWarning, match="renamed"):
        assert datasets.load("firms").equals(FIRMS)
    assert [path.read_text() for path in tmp_path.glob("cache/firms.*.csv")] == ["my own"]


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
        Path(__file__).parents[2] / "data" / "simulated_tracts.csv", index_col="tract"
    )
    tracts = datasets.simulated_tracts(2000)
    pd.testing.assert_frame_equal(saved, tracts, atol=1e-6, check_dtype=False)
    assert ((tracts.estimate - tracts.true_mean) / tracts.se).std() == pytest.approx(1, abs=0.05)
