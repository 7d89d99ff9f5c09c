"""The op library at work: message passing on a graph, and voxel pooling of a point cloud."""

import argparse

import numpy as np

import taichi_lite as ti


def pass_messages(features: np.ndarray, senders: np.ndarray, receivers: np.ndarray) -> np.ndarray:
    """Replaces each node's features with the mean of its own and those sent to it."""
    messages = ti.gather(features, 0, senders)
    return ti.scatter(features, 0, receivers, messages, "mean")


def pool_voxels(points: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The centroid and the highest point of each voxel that holds any."""
    cells = np.floor(points / size).astype(np.int64)
    voxels, voxel_of_point = np.unique(cells, axis=0, return_inverse=True)
    index, empty = voxel_of_point.ravel(), np.zeros(voxels.shape, points.dtype)
    centroids = ti.scatter(empty, 0, index, points, "mean", include_self=False)
    _, highest = ti.scatter(
        empty[:, 2], 0, index, points[:, 2], "max", include_self=False, return_arg=True
    )
    return centroids, ti.gather(points, 0, highest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=["cpu", "cuda"], default="cpu")
    ti.init(arch=getattr(ti, parser.parse_args().arch))
    rng = np.random.default_rng(0)

    features = rng.standard_normal((10_000, 32), np.float32)
    senders, receivers = rng.integers(0, len(features), (2, 80_000))
    for step in range(1, 5):
        features = pass_messages(features, senders, receivers)
        print(f"after step {step}, the features' deviation is {features.std():.3f}")

    points = rng.standard_normal((200_000, 3), np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    centroids, _ = pool_voxels(points, 0.1)
    radius = np.linalg.norm(centroids, axis=1).mean()
    print(f"{len(points)} points on a sphere became {len(centroids)}, at radius {radius:.3f}")


if __name__ == "__main__":
    main()
