"""Print adversarial photos, photograph the sheets in simulation, and score the photographs.

    python benchmarks/print_round_trip.py PHOTOS.csv --out runs/round-trip

The CSV has the columns file, label and target. Each photo is attacked twice: by `anyview image
--scene print`, and by targeted I-FGSM. The printer and the camera here are NumPy and OpenCV on
PDFium's rendering of the PDF, and share no code with the scenes that the optimiser sees.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import torch

import anyview
from anyview.api.inputs import to_pixels
from anyview.evaluation.shares import wilson
from anyview.files.tables import format_table, read_table

LUMA = np.float32([0.2126, 0.7152, 0.0722])
GAMMA = 2.2


def rasterise(pdf: Path, page: int = 0, dpi: int = 300) -> np.ndarray:
    """uint8 [H, W, 3]."""
    with pypdfium2.PdfDocument(pdf) as document:
        return np.array(document[page].render(scale=dpi / 72).to_pil().convert("RGB"))


def on_paper(page: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Reflectance after a printer with weak blacks, dull inks, dot gain and ink that spreads."""
    gamma = GAMMA * random.uniform(1, 1.12, 3)
    light = cv2.LUT(page, np.float32(np.linspace(0, 1, 256)[:, None, None] ** gamma))
    saturation, black = random.uniform(0.75, 0.95), random.uniform(0.02, 0.05)
    mix = (saturation * np.eye(3) + (1 - saturation) * LUMA) * (0.9 - black)
    return cv2.GaussianBlur(cv2.transform(light, np.c_[mix, [black] * 3]), (0, 0), 0.7)


def photograph(
    paper: np.ndarray, random: np.random.Generator, quarter_turns: int = 0, width: int = 2000
) -> bytes:
    """A JPEG file from a hand-held camera up to 30 degrees off the sheet's normal."""
    size = np.array([width, width * 3 // 4])
    rows, columns = paper.shape[:2]
    corners = np.float32([(0, 0), (columns, 0), (columns, rows), (0, rows)])
    heading, tilt = random.uniform(0, 2 * np.pi), np.radians(random.uniform(0, 30))
    roll = np.radians(90 * quarter_turns + random.uniform(-15, 15))
    lean = cv2.Rodrigues(tilt * np.array([np.cos(heading), np.sin(heading), 0]))[0]
    spin = cv2.Rodrigues(np.array([0, 0, roll]))[0]
    in_space = np.c_[corners - corners.mean(0), np.zeros(4)] @ (lean @ spin).T
    seen = in_space[:, :2] / (in_space[:, 2:] + random.uniform(1.2, 2) * max(rows, columns))
    seen -= seen.min(0)
    seen *= random.uniform(0.75, 0.98) * (size / seen.max(0)).min()
    seen += random.uniform(0, 1, 2) * (size - seen.max(0))

    reduction = cv2.arcLength(corners, True) / cv2.arcLength(np.float32(seen), True)
    light = cv2.warpPerspective(
        cv2.GaussianBlur(paper, (0, 0), 0.4 * reduction),  # a pixel gathers light from its square
        cv2.getPerspectiveTransform(corners, np.float32(seen)),
        size,
        borderValue=random.uniform(0.05, 0.4, 3).tolist(),
    )
    lamp = (
        random.uniform(0.8, 1, (2, 3, 1)) * random.uniform(0.6, 1.05) * random.uniform(0.92, 1, 3)
    )
    light *= cv2.resize(np.float32(lamp), size, interpolation=cv2.INTER_CUBIC)
    light = cv2.GaussianBlur(light, (0, 0), random.uniform(0.4, 1.1))
    levels = 255 * cv2.pow(light.clip(1e-6, 1), 1 / GAMMA)
    levels += random.standard_normal(levels.shape, np.float32) * random.uniform(1, 4)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(75, 96))]
    return cv2.imencode(".jpg", np.uint8(levels.round().clip(0, 255))[..., ::-1], quality)[1].data


def photograph_pdf(
    pdf: Path, folder: Path, shots: int, seed: int = 0, dpi: int = 300, width: int = 2000
) -> Path:
    """Print the first page once, and photograph its inked part from all four sides."""
    random, page = np.random.default_rng(seed), rasterise(pdf, dpi=dpi)
    left, top, across, down = cv2.boundingRect(np.uint8(page.min(2) < 250))
    border = dpi // 4
    paper = on_paper(page[max(0, top - border) : top + down + border], random)
    paper = paper[:, max(0, left - border) : left + across + border]
    folder.mkdir(parents=True, exist_ok=True)
    for shot in range(shots):
        (folder / f"{shot:03d}.jpg").write_bytes(photograph(paper, random, shot % 4, width))
    return folder


def main(arguments: Sequence[str] | None = None) -> list[dict]:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/round-trip"))
    parser.add_argument("--photos", type=int, default=4, help="the first so many of the table")
    parser.add_argument("--shots", type=int, default=25, help="of each sheet")
    parser.add_argument("--model", default="inception_v3.tv_in1k")
    parser.add_argument("--input-size", type=int)
    parser.add_argument("--budget", type=float, default=6, help="delta_e for the print scene")
    parser.add_argument("--max-views", type=int, default=1000)
    parser.add_argument("--eps", default="16/255", help="for I-FGSM")
    parser.add_argument("--size", default="70mm")
    options = parser.parse_args(arguments)
    model = {"model": options.model, "input_size": options.input_size}

    rows = []
    listed = read_table(options.table, ("file", "label", "target"))[: options.photos]
    for seed, job in enumerate(listed):
        file = options.table.parent / job["file"]
        out = options.out / file.stem
        robust = anyview.robust_image(
            file,
            target=job["target"],
            true=job["label"],
            scene="print",
            budget=options.budget,
            max_views=options.max_views,
            eval_views=100,
            out=out / "print-scene",
            **model,
        )
        classic = anyview.attack(
            (to_pixels(file, "The photo")[None], torch.tensor([int(job["label"])])),
            method="ifgsm",
            eps=options.eps,
            target=job["target"],
            save_images=True,
            out=out / "ifgsm",
            **model,
        )
        for method, run in (("print scene", robust), ("I-FGSM", classic)):
            pdf = anyview.print_run(run, options.size).files[0]
            # The same seed gives both methods the same printer and the same shots.
            taken = photograph_pdf(pdf, run.folder / f"shots-{options.shots}", options.shots, seed)
            scored = anyview.photos(taken, run, out=run.folder / f"scored-{options.shots}").summary
            rows.append(
                {
                    "photo": file.name,
                    "method": method,
                    "delta_e": round(run.delta_e, 2),
                    "before_printing": run.adversariality,
                    "shots": options.shots,
                    "usable": scored["pictures"],
                    "hits": round(scored["adversariality"] * scored["pictures"]),
                    "clean_accuracy": scored["original"] and scored["original"]["accuracy"],
                    "destruction_rate": scored["destruction_rate"],
                }
            )
            print(rows[-1], flush=True)
    (options.out / "results.csv").write_text(format_table(rows), "utf-8", newline="")
    for method in ("print scene", "I-FGSM"):
        mine = [row for row in rows if row["method"] == method]
        hits, usable, shots = (sum(row[key] for row in mine) for key in ("hits", "usable", "shots"))
        low, high = wilson(hits, usable)
        print(
            f"{method}: the target in {hits / usable:.1%} ({low:.1%} to {high:.1%}) of {usable} "
            f"usable shots out of {shots}, at delta_e {np.mean([r['delta_e'] for r in mine]):.2f}"
        )
    return rows


if __name__ == "__main__":
    main()
