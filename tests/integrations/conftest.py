import pytest
import sklearn.linear_model  # noqa: F401  Only a library that is loaded can be limited.
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """scikit-learn's tiny fits here spend most of their time waiting for threads."""
    with threadpool_limits(1):
        yield
