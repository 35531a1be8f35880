import functools
import hashlib
import http.server
import io
import tarfile
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from anyview.errors import InputError
from anyview.files.datasets import cifar10, open_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), dtype=np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2)
LABELS = [0, 1, 2, 0, 1, 2]


def assert_holds_the_images(source):
    dataset = open_dataset(source)
    assert [int(label) for label in dataset.labels] == LABELS
    assert np.array_equal(torch.stack(list(dataset.read([1, 2, 5]))), PLANES[[1, 2, 5]])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS),
        (PLANES / 255, np.array(LABELS, float)[:, None]),
        (IMAGES.astype(">i4"), np.eye(3)[LABELS]),
    ],
)
def test_npz_layouts(tmp_path, save, images, labels):
    save(tmp_path / "set.npz", images=images, labels=labels)
    assert_holds_the_images(tmp_path / "set.npz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES, "y": LABELS}, "no array called images, only: x, y"),
        ({"images": IMAGES, "labels": LABELS[:5]}, "6 images but 5 labels"),
        ({"images": IMAGES, "labels": np.full(6, 0.5)}, "whole numbers"),
        ({"images": IMAGES, "labels": np.array([print] * 6)}, "cannot be read"),
        ({"images": IMAGES / 64 - 2, "labels": LABELS}, "image 0.*--mean"),
        ({"images": IMAGES.reshape(6, -1), "labels": LABELS}, r"\[N, H, W, 3\]"),
        ({"images": IMAGES[:0], "labels": []}, "no images"),
    ],
)
def test_npz_faults_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(InputError, match=f"set.npz.*{message}"):
        next(open_dataset(tmp_path / "set.npz").read([0]))


def test_an_npz_is_streamed(tmp_path):
    images = np.zeros((2000, 128, 128, 3), np.uint8)
    np.savez_compressed(tmp_path / "set.npz", images=images, labels=np.zeros(2000, int))
    tracemalloc.start()
    count = sum(1 for _ in open_dataset(tmp_path / "set.npz").read(range(0, 2000, 10)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 200
    assert peak < images.nbytes / 20


class Stream(IterableDataset):
    def __iter__(self):
        return (
            {"image": Image.fromarray(i), "label": n} for i, n in zip(IMAGES, LABELS, strict=True)
        )


def test_python_objects():
    tensors = TensorDataset(torch.tensor(PLANES) / 255, torch.tensor(LABELS))
    for source in (tensors, DataLoader(tensors, 4, shuffle=True), (IMAGES, LABELS), Stream()):
        assert_holds_the_images(source)


def test_a_csv_and_its_missing_file(tmp_path):
    (tmp_path / "all").mkdir()
    for index, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / "all" / f"{index}.png")
    lines = [f"all\\{index}.png;{label},0" for index, label in enumerate(LABELS)]
    (tmp_path / "labels.csv").write_text("\n".join(["Filename;Class", *lines]))
    assert_holds_the_images(tmp_path)
    (tmp_path / "all" / "3.png").unlink()
    with pytest.raises(InputError, match=r"line 5: there is no file .*3\.png"):
        open_dataset(tmp_path / "labels.csv")


def test_class_folders_skip_hidden_files_and_name_an_empty_folder(tmp_path):
    for name in ("dog/a.PNG", "cat/more/b.png", "cat/._b.png", ".cache/c.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[0]).save(tmp_path / name)
    dataset = open_dataset(tmp_path)
    assert (dataset.class_names, dataset.labels) == (["cat", "dog"], [0, 1])
    (tmp_path / "eel").mkdir()
    with pytest.raises(InputError, match="eel has no pictures"):
        open_dataset(tmp_path)


@pytest.fixture
def cifar_host(tmp_path, monkeypatch):
    """A local server with a small archive in the binary distribution's layout."""
    records = np.random.default_rng(1).integers(0, 256, (6, 2, 3073), dtype=np.uint8)
    records[..., 0] %= 10
    archive = tmp_path / "cifar.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        for index in (3, 5, 0, 2, 1, 4):
            name = "test_batch" if index == 5 else f"data_batch_{index + 1}"
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = records[index].nbytes
            tar.addfile(member, io.BytesIO(records[index].tobytes()))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(cifar10, "URL", f"http://127.0.0.1:{server.server_port}/{archive.name}")
        monkeypatch.setattr(cifar10, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest())
        yield archive, records
        server.shutdown()


def test_cifar10_is_downloaded_once(cifar_host):
    archive, records = cifar_host
    dataset = open_dataset("cifar10")
    assert dataset.labels == records[5, :, 0].tolist()
    assert np.array_equal(next(dataset.read([1])).flatten(), records[5, 1, 1:])
    archive.unlink()
    train = np.load(cifar10.cached("train"))
    assert np.array_equal(train["labels"], records[:5, :, 0].flatten())
    assert train["images"][2, 0, 1].tolist() == records[1, 0, [2, 1026, 2050]].tolist()


def test_a_bad_cifar10_download_leaves_nothing(cifar_host, tmp_path):
    archive, _ = cifar_host
    archive.write_bytes(archive.read_bytes()[:-9])
    with pytest.raises(InputError, match="checksum"):
        open_dataset("cifar10")
    archive.unlink()
    with pytest.raises(InputError, match=r"could not be downloaded.*404"):
        open_dataset("cifar10")
    assert not list((tmp_path / "cache" / "anyview").iterdir())
