import hashlib
import os

import numpy as np

from sparsebeam_cli.io.digests import HashingAhead, file_sha256


def test_digests_made_ahead_are_those_of_whole_files(tmp_path):
    rng, truth = np.random.default_rng(0), {}
    for size in (0, 1, 2**23, 2**23 + 1, 3 * 2**22):
        path, content = tmp_path / f"{size}.wav", rng.bytes(size)
        path.write_bytes(content)
        truth[path] = hashlib.sha256(content).hexdigest()
    assert {path: file_sha256(path) for path in truth} == truth
    assert HashingAhead(truth).stop().items() <= truth.items()
    hashing = HashingAhead(list(truth)[:3])
    assert {path: hashing.sha256(path) for path in truth} == truth
    assert list(hashing.stop()) == list(truth)[:3]


def test_pipes_and_missing_files_are_left_to_the_reader(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (last := tmp_path / "last.wav").touch()
    hashing = HashingAhead([tmp_path / "pipe", tmp_path / "missing", last])
    assert hashing.sha256(last) == hashlib.sha256().hexdigest()
    assert list(hashing.stop()) == [last]
