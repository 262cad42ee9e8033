import pytest


@pytest.fixture(autouse=True)
def frequent_looks(monkeypatch):
    """A watch notices that a final pass has ended only at its next look."""
    monkeypatch.setattr("kayser.drivers.folder_changes._RESCAN_S", 0.1)
    monkeypatch.setattr("kayser.drivers.folder_changes._SHORTEST_PAUSE_S", 0.02)
