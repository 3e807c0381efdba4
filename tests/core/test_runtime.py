import pytest

from tests import processes

CODE = """
import os
del os.environ["JAX_COMPILATION_CACHE_DIR"]
from transts_jax.core import runtime
runtime._SECONDS_WORTH_KEEPING = 0
runtime.version = lambda _: os.environ.get("JAXLIB", "0.10.2")
runtime.use_persistent_cache()
import jax
print(jax.jit(lambda x: x + 1)(1))
"""


def test_compiled_programs_are_kept_in_the_users_cache(tmp_path):
    processes.python("-c", CODE, XDG_CACHE_HOME=str(tmp_path))
    assert list((tmp_path / "transts_jax").iterdir())


@pytest.mark.slow
def test_none_is_kept_by_a_jaxlib_that_complains_on_loading_it(tmp_path):
    processes.python("-c", CODE, XDG_CACHE_HOME=str(tmp_path), JAXLIB="0.10.0")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_cache_that_cannot_be_made_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    result = processes.python("-c", CODE, XDG_CACHE_HOME=str(tmp_path / "file"))
    assert (result.stdout, result.stderr) == ("2\n", "")
