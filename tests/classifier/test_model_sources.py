"""Every source is compared with its own library's model and preprocessing."""

import csv
import socket
import time

import huggingface_hub
import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision.transforms.functional import normalize, to_pil_image, to_tensor

from anyview.classifier import cifar
from anyview.classifier.probes import probe_pictures
from anyview.errors import InputError
from anyview.files.models import load_classifier

IMAGES = (probe_pictures(2, (32, 32)) * 255).round() / 255
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def load(model, **options):
    return load_classifier(model, device="cpu", **options)


def assert_same_logits(classifier, expected):
    got = classifier.logits(IMAGES) / classifier.module.scale  # untrained logits can be tiny
    torch.testing.assert_close(
        got, expected, atol=1e-4 * float(expected.detach().abs().max()), rtol=0
    )


def tiny_timm(**options):
    return timm.create_model("test_resnet", num_classes=3, **options).eval()


def timm_logits(model):
    config = timm.data.resolve_data_config(model=model)
    return model(normalize(IMAGES, config["mean"], config["std"]))


def test_default_model_agrees_with_the_photos_labels_and_needs_no_network(data, monkeypatch):
    huggingface_hub.hf_hub_download("timm/inception_v3.tv_in1k", "model.safetensors")
    monkeypatch.setattr(socket.socket, "send", lambda *_: pytest.fail("used the network"))
    monkeypatch.setattr(timm.models._hub, "hf_hub_download", None)
    classifier = load_classifier()
    rows = list(csv.DictReader((data / "photos/labels.csv").read_text().splitlines()))[:3]
    photos = torch.stack([to_tensor(Image.open(data / "photos" / row["file"])) for row in rows])
    assert classifier.logits(photos).argmax(1).tolist() == [int(row["label"]) for row in rows]
    assert (classifier.size, classifier.crop_fraction, classifier.notes) == ((299, 299), 0.875, [])


def test_published_timm_weights():
    reference = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    assert_same_logits(load("timm/resnet18.a1_in1k", input_size=32), timm_logits(reference))


@pytest.mark.parametrize(
    ("filename", "save"),
    [
        ("w.safetensors", save_file),
        ("w.pt", torch.save),
        ("w@2.pth", lambda s, path: torch.save({"epoch": 3, "model_state_dict": s}, path)),
        (
            "w.ckpt",
            lambda s, path: torch.save({"state_dict": {f"module.{k}": s[k] for k in s}}, path),
        ),
    ],
)
def test_own_weights_in_a_timm_architecture(tmp_path, filename, save):
    model = tiny_timm()
    save(model.state_dict(), tmp_path / filename)
    classifier = load(f"test_resnet@{tmp_path / filename}", input_size=32, labels=["a", "b", "c"])
    assert_same_logits(classifier, timm_logits(model))
    assert "--mean" in classifier.notes[0]


def test_own_grey_weights(tmp_path):
    model = tiny_timm(in_chans=1)
    torch.save(model.state_dict(), tmp_path / "w.pt")
    classifier = load("test_resnet", weights=tmp_path / "w.pt", mean=0, std=1, input_size=32)
    grey = torchvision.transforms.functional.rgb_to_grayscale(IMAGES)
    torch.testing.assert_close(
        classifier.logits(IMAGES) / classifier.module.scale, model(grey), atol=1e-3, rtol=0
    )


def test_own_weights_in_a_torchvision_architecture(tmp_path):
    model = torchvision.models.squeezenet1_1(num_classes=4).eval()
    torch.save(model.state_dict(), tmp_path / "w.pt")
    classifier = load("squeezenet1_1", weights=tmp_path / "w.pt", input_size=32)
    assert_same_logits(classifier, model(normalize(IMAGES, *IMAGENET)))
    assert classifier.crop_fraction == 224 / 256


@pytest.mark.parametrize("name", cifar.ARCHITECTURES)
def test_cifar_models(tmp_path, name):
    model = cifar.ARCHITECTURES[name]().eval()
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    classifier = load(name, weights=tmp_path / "w.safetensors")
    expected = model(normalize(IMAGES, (0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)))
    assert_same_logits(classifier, expected)
    assert (classifier.size, classifier.labels.find("ship", "--target")) == ((32, 32), 8)


def test_pickled_code_is_never_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": tiny_timm().state_dict(), "extra": Touches()}, tmp_path / "w.pt")
    with pytest.raises(InputError, match=r"w\.pt.*pickled"):
        load("test_resnet", weights=tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def test_weights_that_do_not_fit_are_refused(tmp_path):
    state = tiny_timm().state_dict()
    del state["bn1.bias"]
    torch.save(state, tmp_path / "w.pt")
    with pytest.raises(InputError, match=r"bn1\.bias is missing"):
        load("test_resnet", weights=tmp_path / "w.pt")


def test_a_timm_folder(tmp_path):
    model = tiny_timm()
    names = {"label_names": ["x", "y", "z"]}
    timm.models._hub.save_for_hf(model, tmp_path, model_config=names, safe_serialization=True)
    classifier = load(str(tmp_path), input_size=32)
    assert_same_logits(classifier, timm_logits(model))
    assert classifier.labels.names == ("x", "y", "z")


def test_transformers_folders_and_objects(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    config = transformers.ViTConfig(**sizes, intermediate_size=8, id2label={0: "cat", 1: "dog"})
    model = transformers.ViTForImageClassification(config).eval()
    assert "no metadata" in load(model).notes[0]
    model.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="--mean"):
        load(tmp_path)

    processor = transformers.ViTImageProcessor(
        size={"height": 32, "width": 32}, image_mean=[0.2, 0.5, 0.7], image_std=[0.3, 0.1, 0.2]
    )
    processor.save_pretrained(tmp_path)
    expected = model(**processor([to_pil_image(x) for x in IMAGES], return_tensors="pt")).logits
    for source in (tmp_path, transformers.ViTForImageClassification.from_pretrained(tmp_path)):
        classifier = load(source)
        assert_same_logits(classifier, expected)
        assert (classifier.size, classifier.labels.names) == ((32, 32), ("cat", "dog"))

    model.vit.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="no trained weights for classifier"):
        load(tmp_path)


def test_normalisation_is_never_guessed_or_left_out_in_silence():
    bare, vision = tiny_timm(), torchvision.models.squeezenet1_1().eval()
    for model, expected in [
        (bare, timm_logits(bare)),
        (vision, vision(normalize(IMAGES, *IMAGENET))),
        (nn.Sequential(bare), bare(IMAGES)),
        (lambda x: vision(x), vision(IMAGES)),
    ]:
        classifier = load(model, input_size=32)
        assert_same_logits(classifier, expected)
        assert any("--mean" in note for note in classifier.notes)
    normalised = nn.Sequential(torchvision.transforms.Normalize(*IMAGENET), bare)
    assert not any("--mean" in note for note in load(normalised, input_size=32).notes)
    assert_same_logits(load(bare, input_size=32, mean=0, std=1), bare(IMAGES))


def test_python_files_each_import_their_own_neighbours(tmp_path):
    for classes in (3, 4):
        folder = tmp_path / str(classes)
        folder.mkdir()
        (folder / "head_size.py").write_text(f"CLASSES = {classes}")
        (folder / "net.py").write_text(
            "from torch import nn\nfrom head_size import CLASSES\n"
            "def build():\n    return nn.Sequential(nn.Flatten(), nn.Linear(48, CLASSES))\n"
        )
        first, second = (load(f"{folder}/net.py:build", fallback_size=(4, 4)) for _ in range(2))
        assert len(first.labels) == classes
        assert first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def build():\n    return 1 / 0", "line 2 with ZeroDivisionError"),
        ("def build(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def build(): pass", "NoneType"),
        ("def make(): pass", "defines: make"),
    ],
)
def test_a_failing_python_file_gives_one_message(tmp_path, code, message):
    (tmp_path / "net.py").write_text(code)
    with pytest.raises(InputError, match=rf"net\.py.*{message}"):
        load(f"{tmp_path}/net.py:build", input_size=8)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet81", "resnet18"),
        ("resnet18.zz", "resnet18.a1_in1k"),
        ("torchvision:resnt50", "resnet50"),
        ("missing.py:build", "no file missing.py"),
        ("missing.py", "file.py:function"),
        ("./missing/folder", "no such file or folder"),
        ("resnet18@missing.pt", "missing.pt"),
    ],
)
def test_unknown_models(name, message):
    with pytest.raises(InputError, match=message):
        load(name)


@pytest.mark.parametrize("name", ["someone/model", "resnet101", "resnet18_cifar10"])
def test_a_failed_download_is_reported_without_retries(name, monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("waited to try again"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
        with pytest.raises(InputError, match=rf"{name}.* could not be downloaded.*refused"):
            load(name)
