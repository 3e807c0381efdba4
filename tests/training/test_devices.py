import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import transts_jax as tj
from tests.processes import script, start_script
from tests.runs import checkpoint_arrays, digits_config, digits_flags, short_config
from transts_jax.experiments import run
from transts_jax.training import devices, hosts, huge_pages, machine

# Batch statistics, dropout, augmentation and MMCE could each depend on how the batch is divided.
SPANS_THE_BATCH = {
    **{"model.name": "npc_mnist", "model.width": 2, "data.pad": 1, "data.flip": True},
    **{"train.loss": "mmce", "train.epochs": 1, "train.optimizer": "sgd"},
    **{"train.learning_rate": 0.02, "train.batch_size": 128, "estimator.separate": False},
    **{"npc.enabled": True, "npc.epochs": 1, "npc.learning_rate": 1e-4},
}
FLAGS = digits_flags(SPANS_THE_BATCH)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_together(processes):
    def finish(process):
        try:
            return process.communicate(timeout=600)[1], process.returncode
        finally:
            process.kill()

    with ThreadPoolExecutor(len(processes)) as pool:
        return list(pool.map(finish, processes))


def assert_same_training(workdir, other):
    expected, found = checkpoint_arrays(workdir), checkpoint_arrays(other)
    assert any("batch_stats" in name for name in expected)
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, rtol=1e-5, atol=2e-5, err_msg=name)
    expected, found = (tj.load_scores(path / "scores.npz") for path in (workdir, other))
    np.testing.assert_allclose(found.test_logits, expected.test_logits, atol=1e-4)
    # Adam magnifies the rounding of a small gradient.
    expected, found = (tj.load_scores(*x.glob("npc/*/scores.npz")) for x in (workdir, other))
    np.testing.assert_allclose(found.test_logits, expected.test_logits, atol=1e-3)


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    workdir, config = tmp_path_factory.mktemp("one"), digits_config(SPANS_THE_BATCH)
    run.train_npc(config, workdir, run.train(config, workdir))
    return workdir


@pytest.mark.slow
def test_four_devices_reach_the_weights_of_one(one_device, tmp_path):
    result = script("train.py", *FLAGS, f"--workdir={tmp_path}", devices=4)
    assert "Devices: 4 × cpu" in result.stderr
    assert_same_training(one_device, tmp_path)


@pytest.mark.slow
def test_two_processes_reach_the_weights_of_one_without_a_shared_folder(one_device, tmp_path):
    cluster = [f"--coordinator=127.0.0.1:{free_port()}", "--num_processes=2"]
    (first_log, first_code), (second_log, second_code) = run_together(
        [
            start_script(
                "train.py",
                *(*FLAGS, *cluster, f"--process_id={rank}"),
                f"--workdir={tmp_path / str(rank)}",
                devices=2,
            )
            for rank in range(2)
        ]
    )
    assert (first_code, second_code) == (0, 0), first_log + second_log
    assert "Devices: 4 × cpu on 2 hosts" in first_log
    assert "Devices" not in second_log
    assert not (tmp_path / "1").exists()
    assert_same_training(one_device, tmp_path / "0")


@pytest.mark.slow
def test_slurm_tasks_find_each_other_resume_calibrate_once_and_fail_together(tmp_path):
    def on_slurm(fields):
        port = str(free_port())
        slurm = {
            **dict.fromkeys(("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"), "2"),
            **{"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_LOCALID": "0"},
            **{"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"},
        }
        arguments = ["calibrate.py", *digits_flags(fields | {"calibrate.methods": "temperature"})]
        return run_together(
            [
                start_script(*arguments, f"--workdir={tmp_path / x}", **slurm, SLURM_PROCID=x)
                for x in "01"
            ]
        )

    run.train(digits_config({"train.epochs": 1}), tmp_path / "0")
    (log, code), (_, other_code) = on_slurm({"train.epochs": 2})
    assert (code, other_code) == (0, 0), log
    assert "on 2 hosts" in log
    assert "Resuming in epoch 2" in log
    assert list(tmp_path.glob("*/results.csv")) == [tmp_path / "0/results.csv"]
    for log, code in on_slurm({"train.epochs": 2, "seed": 1}):
        assert code == 1
        assert "seed was 0 and is now 1" in log


@pytest.mark.slow
@pytest.mark.parametrize(
    "network",
    [
        {"model.name": "vit", "model.width": 32, "model.depth": 1, "train.epochs": 12}
        | {"train.dtype": "bfloat16"},
        {"model.name": "resnet18", "model.width": 4, "train.epochs": 5},
    ],
)
def test_a_narrow_network_learns_real_digits_on_four_devices(tmp_path, network):
    fields = digits_flags(network | {"noise.kind": "none", "train.learning_rate": 5e-3})
    script("train.py", *fields, f"--workdir={tmp_path}", devices=4)
    scores = tj.load_scores(tmp_path / "scores.npz")
    assert np.mean(scores.test_logits.argmax(axis=1) == scores.test_labels) > 0.8


def test_a_batch_that_does_not_divide_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(devices.jax, "device_count", lambda: 3)
    with pytest.raises(ValueError, match="batch size 64 does not divide among 3 devices"):
        run.train(short_config(), tmp_path)


def test_an_unused_gpu_gets_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(machine, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(devices.jax, "default_backend", lambda: "cpu")
    devices.announce()
    assert "warning" not in capsys.readouterr().err
    (tmp_path / "nvidia0").touch()
    devices.announce()
    assert "'cuda' extra" in capsys.readouterr().err


def test_half_a_cluster_is_refused():
    with pytest.raises(ValueError, match="together"):
        hosts.connect(num_processes=2)


@pytest.mark.parametrize("accelerator", [None, "gpu", "tpu"])
def test_a_script_restarts_for_huge_pages_only_without_an_accelerator(
    accelerator, tmp_path, monkeypatch
):
    restarts = []
    (tmp_path / "mode").write_text("always [madvise] never")
    monkeypatch.setattr(huge_pages, "_KERNEL_MODE", tmp_path / "mode")
    monkeypatch.setattr(huge_pages.platform, "libc_ver", lambda: ("glibc", "2.36"))
    monkeypatch.setattr(huge_pages.os, "execve", lambda *given: restarts.append(given[2]))
    as_script = SimpleNamespace(
        executable="python",
        orig_argv=["python", "train.py"],
        argv=["train.py"],
        gettrace=lambda: None,
    )
    monkeypatch.setattr(huge_pages, "sys", as_script)
    monkeypatch.setattr(machine, "has_gpu", lambda: accelerator == "gpu")
    monkeypatch.setattr(machine, "has_tpu", lambda: accelerator == "tpu")
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    huge_pages.restart_with_them()
    expected = [] if accelerator else ["glibc.malloc.hugetlb=1"]
    assert [x["GLIBC_TUNABLES"] for x in restarts] == expected

    monkeypatch.setenv("GLIBC_TUNABLES", "")
    huge_pages.restart_with_them()
    assert len(restarts) == len(expected)
