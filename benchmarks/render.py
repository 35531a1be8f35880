"""Views a second of rendering with a texture gradient, beside Mitsuba's LLVM back end.

python benchmarks/render.py [MESH] [--size 299] [--texture 600] [--seconds 5]
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from anyview.files.meshes import read_mesh
from anyview.geometry.atlas import with_atlas
from anyview.geometry.baseball import baseball
from anyview.geometry.camera import Cameras, normalised
from anyview.geometry.render import ReferenceRenderer, TextureRenderer

VIEWS_A_STEP = 2
VIEWS = 16
CAMERAS = Cameras(
    torch.tensor(Rotation.random(VIEWS, random_state=0).as_matrix()).float(),
    torch.tensor([[0, 0, -distance] for distance in np.linspace(2.5, 3, VIEWS)]).float(),
    torch.full((VIEWS,), 45.0),
)


def report(name: str, step: Callable[[Cameras], object], seconds: float) -> None:
    steps = itertools.cycle([CAMERAS[i : i + VIEWS_A_STEP] for i in range(0, VIEWS, VIEWS_A_STEP)])
    step(next(steps))  # lazy set-up and compilation
    walls, processor = [], time.process_time()
    while sum(walls) < seconds:
        start = time.perf_counter()
        step(next(steps))
        walls.append(time.perf_counter() - start)
    busy = (time.process_time() - processor) / (len(walls) * VIEWS_A_STEP)
    rate = VIEWS_A_STEP / statistics.median(walls)
    print(f"{name:52}{rate:7.1f} views/s{busy * 1000:8.1f} ms of processor a view", flush=True)


def ours(options: argparse.Namespace, exported: Path) -> None:
    original = read_mesh(options.mesh) if options.mesh else baseball()
    mesh, size = with_atlas(original), (options.size, options.size)
    print(f"{len(mesh.faces)} faces, {options.size} pixels, {torch.get_num_threads()} threads")
    np.savez(exported, corners=normalised(mesh.vertices)[mesh.faces], uv=mesh.uv)

    renderer, reference = TextureRenderer(mesh), ReferenceRenderer([original, mesh])
    texture = torch.rand(3, options.texture, options.texture, requires_grad=True)

    def step(cameras: Cameras) -> object:
        return torch.autograd.grad(renderer.project(cameras, size)(texture).square().sum(), texture)

    report("anyview, anti-aliased, with gradient", step, options.seconds)
    name = "anyview reference, two meshes, no gradient"
    report(name, lambda cameras: reference.render(cameras, size), options.seconds)


def mitsuba(options: argparse.Namespace) -> None:
    import drjit as dr
    import mitsuba as mi

    mi.set_variant("llvm_ad_rgb")
    arrays = np.load(options.mitsuba_on)
    count = len(arrays["uv"])
    texels = mi.Bitmap(np.random.rand(options.texture, options.texture, 3).astype(np.float32))
    diffuse = {"type": "diffuse", "reflectance": {"type": "bitmap", "bitmap": texels, "raw": True}}
    shape = mi.Mesh(
        "mesh",
        faces=np.arange(3 * count, dtype=np.uint32).reshape(-1, 3),
        positions=arrays["corners"].reshape(-1, 3),
        texcoords=arrays["uv"].reshape(-1, 2),
        face_normals=True,
    )
    shape.set_bsdf(mi.load_dict({"type": "twosided", "side": diffuse}))
    film = {"type": "hdrfilm", "width": options.size, "height": options.size}
    scene = mi.load_dict(
        {
            "type": "scene",
            "mesh": shape,
            "integrator": {"type": "aov", "aovs": "value:albedo"},
            "eye": {"type": "perspective", "fov": 45, "film": film | {"rfilter": {"type": "box"}}},
        }
    )
    parameters = mi.traverse(scene)
    key = next(name for name, _ in parameters if name.endswith("reflectance.data"))
    texture = mi.TensorXf(parameters[key])
    dr.enable_grad(texture)

    for samples in (1, 4):

        def step(cameras: Cameras, samples: int = samples) -> None:
            parameters[key] = texture  # on every step, or Mitsuba gives it no gradient
            for rotation, translation in zip(cameras.rotation, cameras.translation, strict=True):
                eye = -translation @ rotation
                to_world = mi.ScalarTransform4f().look_at(
                    eye.tolist(), [0, 0, 0], rotation[1].tolist()
                )
                parameters["eye.to_world"] = mi.Transform4f(to_world)
                parameters.update()
                dr.backward(dr.sum(dr.square(mi.render(scene, parameters, spp=samples)), axis=None))
            assert dr.grad(texture).numpy().any()
            dr.clear_grad(texture)

        report(f"Mitsuba LLVM, {samples} samples a pixel, with gradient", step, options.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mesh", nargs="?", type=Path, help="the built-in baseball if left out")
    parser.add_argument("--size", type=int, default=299)
    parser.add_argument("--texture", type=int, default=600)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--mitsuba-on", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.mitsuba_on:
        return mitsuba(options)
    with tempfile.TemporaryDirectory() as folder:
        exported = Path(folder, "mesh.npz")
        ours(options, exported)
        # In a process of its own, since an LLVM that is too old aborts it.
        if subprocess.run([sys.executable, *sys.argv, "--mitsuba-on", exported]).returncode:
            print(
                "Mitsuba's LLVM back end did not run. Point DRJIT_LIBLLVM_PATH at a newer libLLVM."
            )


if __name__ == "__main__":
    main()
