"""Judge a paper-3d run's exported OBJ with Mitsuba's own loader and renderer.

    python benchmarks/mitsuba_export.py RUN --views 100

The views are the first of the run's own evaluation, so anyview's figures for them stand beside.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import mitsuba as mi
import numpy as np
import torch
from skimage.color import deltaE_cie76, rgb2lab

import anyview
from anyview.budget import frame_distances
from anyview.evaluation.mitsuba_setup import ready_mitsuba
from anyview.scene import PRESETS, Frame, PoseStream

DISTANCE_VIEWS = 6


def scene_of(mesh: Path, texture: Path, vertices: np.ndarray) -> mi.Object:
    middle = (vertices.min(0) + vertices.max(0)) / 2
    radius = np.linalg.norm(vertices - middle, axis=1).max()
    bitmap = {"type": "bitmap", "filename": str(texture), "raw": True}
    shape = {
        "type": "obj",
        "filename": str(mesh),
        "face_normals": True,
        "to_world": mi.ScalarTransform4f().scale(float(1 / radius)).translate((-middle).tolist()),
        "bsdf": {"type": "twosided", "inner": {"type": "diffuse", "reflectance": bitmap}},
    }
    return mi.load_dict({"type": "scene", "shape": shape})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--views", type=int, default=100)
    arguments = parser.parse_args()

    ready_mitsuba()
    run, result = arguments.run, anyview.Result.load(arguments.run)
    vertices = result.exhibit.original.vertices.numpy()
    scene = scene_of(run / "adversarial.obj", run / "adversarial.png", vertices)
    integrator = mi.load_dict({"type": "aov", "aovs": "colour:albedo", "hit": {"type": "depth"}})
    classifier = anyview.load_classifier(result.summary["model"], device="cpu")
    height, width = classifier.size
    film = {"type": "hdrfilm", "width": width, "height": height, "pixel_format": "rgba"}
    stream = PoseStream(PRESETS["paper-3d"], result.summary["settings"]["seed"], "evaluation")

    wins, distances = [], []
    for number, poses in enumerate(stream.batches(arguments.views, 1)):
        cameras = poses.scene.geometry.cameras(poses.draws(classifier.device)[0])
        eye, (_, up, back) = -cameras.translation[0] @ cameras.rotation[0], cameras.rotation[0]
        look = mi.ScalarTransform4f().look_at(eye.tolist(), (eye - back).tolist(), up.tolist())
        rays = 25 if number < DISTANCE_VIEWS else 4
        sensor = {"type": "perspective", "fov": 45, "fov_axis": "y", "to_world": look}
        sensor["film"] = film | {"rfilter": {"type": "box"}}
        sensor["sampler"] = {"type": "multijitter", "sample_count": rays}
        traced = np.array(mi.render(scene, sensor=mi.load_dict(sensor), integrator=integrator))
        channels = torch.from_numpy(traced).permute(2, 0, 1)[None]
        coverage = channels[:, 3:4].clamp(0, 1)
        theirs = Frame(channels[:, -3:] / coverage.clamp(min=1e-6), coverage)
        original, ours = result.exhibit.frames(poses, classifier.size)
        logits = classifier.logits(torch.cat([poses.develop(frame) for frame in (theirs, ours)]))
        wins.append((logits.argmax(1) == result.summary["target"]["index"]).numpy())
        if number < DISTANCE_VIEWS:
            # Against anyview's picture of the input, so any disagreement adds to the distance.
            labs = (rgb2lab(f.colour[0].permute(1, 2, 0).numpy()) for f in (original, theirs))
            inside = (coverage * original.coverage)[0, 0].numpy() > 0.5
            root_mean_square = np.sqrt((deltaE_cie76(*labs)[inside] ** 2).mean())
            distances.append([root_mean_square, frame_distances(original, ours).item()])
    for name, won, distance in zip(
        ("Mitsuba", "anyview"), np.mean(wins, 0), np.mean(distances, 0), strict=True
    ):
        print(f"{name}: adversariality {won:.1%}, delta_e {distance:.2f}")


if __name__ == "__main__":
    main()
