import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import graphs_and_voxels as example


def test_message_passing_averages_each_nodes_neighbours():
    rng = np.random.default_rng(0)
    features, (senders, receivers) = rng.random((9, 4)), rng.integers(0, 8, (2, 40))
    adjacency = np.eye(9)
    np.add.at(adjacency, (receivers, senders), 1)
    want = adjacency @ features / adjacency.sum(1, keepdims=True)
    assert_allclose(example.pass_messages(features, senders, receivers), want)


def test_voxel_pooling_finds_centroids_and_highest_points():
    points = np.random.default_rng(0).random((200, 3))
    cells = (points * 2).astype(int) @ [4, 2, 1]
    groups = [points[cells == cell] for cell in range(8)]
    centroids, highest = example.pool_voxels(points, 0.5)
    assert_allclose(centroids, [group.mean(0) for group in groups])
    assert_array_equal(highest, [group[group[:, 2].argmax()] for group in groups])
