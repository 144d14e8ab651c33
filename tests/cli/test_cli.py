import json
import subprocess
from pathlib import Path

import pytest

from ovczsl.inputs.vocabulary.vocabulary import everyday_vocabulary
from tests.helpers import APPLE, CLI, WORDS, run_cli

LISTS = ["-a", ",".join(WORDS["attributes"]), "-o", "apple, pear,", "-o", "coffee cup,shoe"]


@pytest.mark.slow
def test_json_equals_the_library_and_bad_images_do_not_stop_the_rest(folder, model, tmp_path):
    (tmp_path / "empty.jpg").touch()
    settings = ["--model", folder, "--device", "cpu", "--precision", "fp32", "--json"]
    done = run_cli("predict", APPLE, tmp_path / "empty.jpg", APPLE, *LISTS, *settings)
    first, failed, last = map(json.loads, done.stdout.splitlines())
    assert first == last == {"image": str(APPLE), **model.predict(APPLE, WORDS).to_dict()}
    assert first.keys() == {"image", "predictions", "attributes", "objects", "match"}
    assert "empty.jpg" in failed["error"]["message"]
    assert "empty.jpg" in done.stderr
    assert done.returncode == 1


@pytest.mark.slow
def test_the_table_keeps_words_as_text(folder, tmp_path):
    (tmp_path / "words.csv").write_text("attribute;object\n[bold]red;:apple:\n")
    done = run_cli("predict", APPLE, "--model", folder, "--vocabulary", tmp_path / "words.csv")
    assert ["[bold]red", ":apple:", "100.0%"] in [line.split() for line in done.stdout.splitlines()]


@pytest.mark.slow
def test_no_words_means_the_everyday_list(folder):
    best = json.loads(run_cli("predict", APPLE, "--model", folder, "--json").stdout)["predictions"][0]
    assert (best["attribute"], best["object"]) in everyday_vocabulary()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-a", "red"], "both -a and -o"),
        (["-a", "", "-o", "x"], "no attributes"),
        ([*LISTS, "--vocabulary", "v.json"], "Use the file or the lists"),
        (["--top-k", "0"], "1 to 1,000"),
        (["--model", "./nowhere"], "no model folder"),
    ],
)
@pytest.mark.slow
def test_errors_are_one_message_on_stderr(arguments, message):
    done = run_cli("predict", APPLE, *arguments)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert message in done.stderr


@pytest.mark.slow
def test_export_then_doctor(checkpoints, tmp_path):
    assert run_cli("export", checkpoints["clip"], "--out", tmp_path / "model").returncode == 0
    doctor = ["doctor", "--model", tmp_path / "model", "--device", "cpu"]
    facts = json.loads(run_cli(*doctor, "--json").stdout)
    assert (facts["device"], facts["problems"]) == ("cpu", [])
    assert f"{facts['precision']}: " in facts["tuning"]

    table = tmp_path / "model" / "tokens.npy"
    table.write_bytes(table.read_bytes()[::-1])
    done = run_cli(*doctor, COLUMNS="400")
    assert done.returncode == 1
    assert "tokens.npy is damaged" in done.stdout


@pytest.mark.slow
def test_doctor_downloads_nothing(empty_cache):
    assert "not here yet" in run_cli("doctor").stdout
    assert not empty_cache.exists()


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    done = run_cli("--help", PYTHONPROFILEIMPORTTIME="1")
    assert "predict" in done.stdout
    assert not {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()} & {
        "numpy",
        "onnxruntime",
        "torch",
    }


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_full_output_is_a_plain_error(folder, form):
    command = [*CLI, "predict", APPLE, "-m", folder, "--precision", "fp32", "-a", "red", "-o", "cup", *form]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: [Errno 28]")
    assert len(done.stderr.splitlines()) == 1
