import pytest


@pytest.fixture(scope="module")
def one_torch_thread():
    """Torch's threads spin while they wait, which is very slow on a busy machine."""
    torch = pytest.importorskip("torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
