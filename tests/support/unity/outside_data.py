"""Files that ML-Agents and Unity wrote. They lie beside the checkout, and tests skip without them."""

import pytest
from paths import ROOT

UNITY_DATA = ROOT.parent / "shared" / "data" / "mlagents"
needs_unity_data = pytest.mark.skipif(
    not UNITY_DATA.is_dir(), reason="ML-Agents' files are not in ../shared/data"
)
