import os
from pathlib import Path

import pandas as pd
import pytest

os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(scope="session")
def public_data():
    """Read a public data set from the folder that ASSUREMODELS_DATA names, or skip."""

    def read(name):
        folder = os.environ.get("ASSUREMODELS_DATA")
        if not folder or not (path := Path(folder) / f"{name}.csv").exists():
            pytest.skip(f"needs {name}.csv in the folder that ASSUREMODELS_DATA names")
        return pd.read_csv(path, skiprows=4 if name == "kidney_cancer" else 0)

    return read


@pytest.fixture(scope="session")
def reference():
    """Figures computed with mpmath, SciPy and R; the file says how."""
    import json

    return json.loads((Path(__file__).parent / "reference.json").read_text())
