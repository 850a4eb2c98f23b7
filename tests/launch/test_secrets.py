"""A secret in a URI is never printed or stored."""

import json
import shutil
import sys

import pytest

from agogo_dist import AgogoError, launch
from agogo_dist.cli.failure import report_errors
from agogo_dist.storage.run_directory import RunDirectory
from agogo_dist.utils.uris import redact_text, redact_uri
from helpers.runs import FORMAT_1_RUNS, begin_launch, read_files

SECRET = "hunter2"


def assert_no_secret(directory):
    for name, content in read_files(directory).items():
        assert SECRET.encode() not in name.encode() + content, name


@pytest.mark.parametrize(
    ("uri", "expected"),
    [
        ("s3://key:hunter2@bucket/run?region=eu-west-1", "s3://bucket/run?region=eu-west-1"),
        ("s3://key:hun/ter+2@bucket/run@2", "s3://bucket/run@2"),
        ("s3://key:12/hunter2@bucket", "s3://bucket"),
        ("s3://key:hun?ter@2@bucket/run", "s3://bucket/run"),
        ("hf://hunter2@datasets/run", "hf://datasets/run"),
        ("abfs://data@account.net/run?sp=rw&sig=hunter2", "abfs://data@account.net/run"),
        ("abfs://a:hunter2@host:1/run?client_secret=hunter2", "abfs://host:1/run"),
        ("s3://b/run?endpoint_override=me:hunter2@host&scheme=http", "s3://b/run?scheme=http"),
        ("s3://bucket/run?region=x;sig=hunter2&hunter2", "s3://bucket/run"),
        ("hdfs://host:8020/me@home/run?user=me", "hdfs://host:8020/me@home/run?user=me"),
        ("file:///a:b@c/run", "file:///a:b@c/run"),
        ("/runs/why?", "/runs/why?"),
    ],
)
def test_redact_uri_keeps_only_public_parts(uri, expected):
    assert redact_uri(uri) == redact_uri(expected) == expected


def test_a_secret_is_masked_where_a_library_quotes_it_alone_or_decoded():
    text = "signature a+b/c= is wrong for 'https://host/blob?sig=a%2bb'"
    expected = "signature *** is wrong for 'https://host/blob'"
    assert redact_text(text, ["run.mirror=abfs://host/run?sig=a%2Bb%2Fc%3D"]) == expected


@pytest.mark.parametrize(
    "overrides",
    [
        "run.mirror=file:///x?sig=hunter2 seed=[1",
        "run.mirror='file:///x?sig=hunter2",
        "run.miror=file:///x?sig=hunter2",
        "file:///x?sig=hunter2",
        "--mirror=file:///x?sig=hunter2",
        "game=file:///x?sig=hunter2",
        "seed='file:///x?sig=hunter2'",
        "run.dir=file://me:hunter2@host/x",
        "run.init=file://me:hunter2@host/x",
        "cluster.address=ray://me:hunter2@host",
        "run.mirror=unknown://me:hunter2@host/x?sig=hunter2",
        "run.mirror=unknown://me:a/hunter2@host/x",
    ],
)
def test_error_that_quotes_override_is_redacted(overrides, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AgogoError) as caught:
        launch.prepare_job(tuple(overrides.split()))
    assert SECRET not in str(caught.value)


def test_error_of_cli_command_is_redacted(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["agogo", "play", "s3://key:hunter2@bucket"])
    with pytest.raises(SystemExit, match=r"at s3:/key:\*\*\*@bucket"), report_errors():
        raise AgogoError("there is no model at s3:/key:hunter2@bucket")


def test_printed_settings_and_default_directory_omit_secret(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    uri = f"file://{tmp_path}/mirror"
    arguments = ["--cfg", "cluster.address=local", f"run.mirror={uri}?sig=a/{SECRET}"]
    monkeypatch.setattr(sys, "argv", ["launch", *arguments])
    launch.main()
    output = capsys.readouterr().out
    assert "dir: runs/mirror\n" in output
    assert f"mirror: {uri}\n" in output


def test_environment_supplies_credentials_of_stored_mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("AGOGO_MIRRORS", f"file://{tmp_path}/mirrors?sig={SECRET}")
    for _ in range(2):
        job = begin_launch(tmp_path / "run")[0]
        job.mirror.sync(job.run)
        assert job.mirror._remote._private_uri == f"file://{tmp_path}/mirrors/run?sig={SECRET}"
    assert_no_secret(tmp_path)


def test_resume_removes_stored_secret_and_requests_it_on_failure(tmp_path):
    run = RunDirectory(shutil.copytree(FORMAT_1_RUNS / "connect4", tmp_path / "run"))
    uri = f"file://{tmp_path}/mirror?sig={SECRET}"
    run.choices["mirrors"] = {str(run.path): uri}
    run.save_totals()
    (run.path / "config.yaml").write_text(f"mirror: {uri}")
    metrics = (run.path / "metrics.jsonl").read_text()
    notice = {"kind": "notice", "text": f'é cannot use {uri} "https://host/?sig={SECRET}" failed'}
    (run.path / "metrics.jsonl").write_text(f"{metrics}{json.dumps(notice)}\n")
    shutil.copytree(run.path, tmp_path / "mirror")

    job = begin_launch(run.path)[0]
    with job.mirror.sync_in_background(job.run):
        pass
    assert_no_secret(tmp_path)
    notice["text"] = notice["text"].replace(f"?sig={SECRET}", "")
    assert (run.path / "metrics.jsonl").read_text() == f"{metrics}{json.dumps(notice)}\n"

    shutil.rmtree(tmp_path / "mirror")
    (tmp_path / "mirror").touch()  # every request now fails
    with pytest.raises(AgogoError, match=r"give run\.mirror=URI again, or run\.mirror=null"):
        begin_launch(run.path)
