"""Scores each epoch from inside a training loop, and says whether the last beats the first.

    python examples/score_each_epoch.py --epochs 5 --out comparison

The pictures are generated and the model is a toy, so it needs no data and no GPU. Only `as_table`
and `main` concern perfeval.
"""

import argparse

import mlflow
import pandas as pd
import torch
from torch import Tensor, nn

import perfeval

WIDTH_PX, HEIGHT_PX, CELL_PX = 96, 48, 8
CLASSES = ["car", "pedestrian"]
SIZES_PX = torch.tensor([[22.0, 14.0], [10.0, 22.0]])


def generate(count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy pictures of one coloured box each, with its class and its corners."""
    class_ids = torch.randint(len(CLASSES), (count,))
    size_px = SIZES_PX[class_ids] * (0.8 + 0.4 * torch.rand(count, 2))
    corner_px = torch.rand(count, 2) * (torch.tensor([WIDTH_PX, HEIGHT_PX]) - size_px)
    boxes = torch.cat([corner_px, corner_px + size_px], dim=1).round()
    images = 2 * torch.randn(count, 3, HEIGHT_PX, WIDTH_PX)
    for image, channel, (x1, y1, x2, y2) in zip(images, class_ids, boxes.int(), strict=True):
        image[channel, y1:y2, x1:x2] += 1
    return images, class_ids, boxes


class Model(nn.Module):
    """Gives each cell a score for each class, and a box around the cell."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, CELL_PX, stride=CELL_PX), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5, padding=2), nn.ReLU()),
            nn.Conv2d(32, len(CLASSES) + 4, 1),
        )
        rows, columns = torch.arange(HEIGHT_PX // CELL_PX), torch.arange(WIDTH_PX // CELL_PX)
        self.centers_px = (torch.cartesian_prod(rows, columns).flip(1) + 0.5) * CELL_PX

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.layers(images).flatten(2).transpose(1, 2)
        logits, reach_px = cells[..., :-4] - 4, CELL_PX * nn.functional.softplus(cells[..., -4:])
        corners = self.centers_px - reach_px[..., :2], self.centers_px + reach_px[..., 2:]
        return logits, torch.cat(corners, dim=-1)

    def loss(self, images: Tensor, class_ids: Tensor, boxes: Tensor) -> Tensor:
        logits, found = self(images)
        cell = torch.cdist((boxes[:, :2] + boxes[:, 2:]) / 2, self.centers_px).argmin(dim=1)
        rows, wanted = torch.arange(len(images)), torch.zeros_like(logits)
        wanted[rows, cell, class_ids] = 1
        scores = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
        return scores / len(images) + (found[rows, cell] - boxes).abs().mean()

    @torch.no_grad()
    def predict(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each picture's best box, with its class and its confidence."""
        logits, found = self(images)
        best, place = logits.flatten(1).max(dim=1)
        boxes = found[torch.arange(len(images)), place // len(CLASSES)]
        return place % len(CLASSES), boxes, best.sigmoid()


def as_table(class_ids: Tensor, boxes: Tensor) -> pd.DataFrame:
    """A row for each box, with its corners in the pixels of the full image."""
    return pd.DataFrame(boxes.numpy(), columns=["x1", "y1", "x2", "y2"]).assign(
        frame_name=range(len(boxes)), cls_name=[CLASSES[number] for number in class_ids]
    )


def main(epochs: int, out: str | None) -> None:
    torch.manual_seed(0)
    train, (val_images, *val_boxes) = generate(640), generate(60)
    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.002)

    frames = pd.DataFrame({"frame_name": range(60), "width": WIDTH_PX, "height": HEIGHT_PX})
    labels = as_table(*val_boxes)
    first = None
    with mlflow.start_run():
        for epoch in range(epochs):
            for batch in torch.randperm(640).split(32):
                optimizer.zero_grad()
                model.loss(*(part[batch] for part in train)).backward()
                optimizer.step()

            class_ids, boxes, confidence = model.predict(val_images)
            result = perfeval.analyze(
                "roi=whole",
                f"run_name=epoch_{epoch}",
                frames=frames,
                labels=labels,
                predictions=as_table(class_ids, boxes).assign(confidence=confidence.numpy()),
            )
            result.log(step=epoch)
            print(result)
            first = first or result

    comparison = perfeval.compare(first, result)
    print(comparison.conclusion)
    if out:
        print(comparison.write(out))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--out", help="a new folder for the report of the last against the first")
    main(**vars(parser.parse_args()))
