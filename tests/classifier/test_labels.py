import json

import numpy as np
import pytest
import torch

from anyview.classifier.labels import Labels
from anyview.errors import InputError
from anyview.files.models.label_files import read_labels

IMAGENET = Labels.imagenet()


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ("rifle", 764),
        ("RIFLE", 764),
        ("Assault_Rifle", 413),
        ("tabby cat", 281),
        ("espresso", 967),
        (" 429 ", 429),
        (np.int64(3), 3),
    ],
)
def test_finds_names_synonyms_and_indices(text, index):
    assert IMAGENET.find(text, "--target") == index


@pytest.mark.parametrize(
    ("spec", "indices"),
    [
        (7, {7}),
        ("427 756", {427, 756}),
        ("33-37", {33, 34, 35, 36, 37}),
        ("1,2", {1, 2}),
        ("tabby, tiger cat", {281, 282}),
        (["rifle", 0, "5-6"], {764, 0, 5, 6}),
        (torch.tensor([4, 9]), {4, 9}),
    ],
)
def test_finds_sets(spec, indices):
    assert IMAGENET.find_set(spec, "--true") == indices


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("crane", r"ambiguous.*134.*517"),
        ("expresso", r"espresso \(967\)"),
        ("retriever", "golden retriever"),
        (1000, "0 to 999"),
        ("-1", "0 to 999"),
        ("5-99999999999", "0 to 999"),
        ("37-33", "33-37"),
        ("", "names no class"),
        (1.5, "whole number"),
    ],
)
def test_bad_classes_name_the_option_and_the_fix(spec, message):
    with pytest.raises(InputError, match=f"--true.*{message}"):
        IMAGENET.find_set(spec, "--true")


def test_names_that_look_like_ranges_or_differ_only_in_case():
    labels = Labels(["0-1", "a", "A", "30"])
    assert [labels.find_set(name, "--true") for name in labels.names] == [{0}, {1}, {2}, {3}]


@pytest.mark.parametrize(
    ("filename", "text"),
    [
        ("names.txt", "\ufeffcat\r\ncafé\r\n\r\n"),
        ("names.json", json.dumps(["cat", "café"])),
        ("names.json", json.dumps({"1": "café", "0": "cat"})),
        ("names.json", json.dumps({"café": 1, "cat": 0})),
        ("names.json", json.dumps({"0": ["n01", "cat"], "1": ["n02", "café"]})),
    ],
)
def test_label_files(tmp_path, filename, text):
    (tmp_path / filename).write_bytes(text.encode())
    assert read_labels(tmp_path / filename).names == ("cat", "café")


@pytest.mark.parametrize(
    ("filename", "text"),
    [("gap.txt", "a\n\nb"), ("gap.json", '{"0": "a", "2": "b"}'), ("cut.json", '["a"')],
)
def test_bad_label_files_are_named(tmp_path, filename, text):
    (tmp_path / filename).write_text(text)
    with pytest.raises(InputError, match=filename):
        read_labels(tmp_path / filename)
