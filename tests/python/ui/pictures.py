"""What a picture should hold, worked out pixel by pixel with NumPy."""

import numpy as np

# Not square, and no multiple of the 64 pixels that rows are padded to.
SIZE = WIDTH, HEIGHT = 150, 100
CENTRES = np.dstack(np.indices(SIZE)) + 0.5
EYE = np.array([0.0, 0, 3])
FOCAL = HEIGHT / 2 / np.tan(np.radians(22.5))  # in pixels
# From the camera of the `camera` fixture through each pixel, with a z of -1.
RAYS = np.dstack([(CENTRES - np.divide(SIZE, 2)) / FOCAL, -np.ones(SIZE)])
RED, GREEN, BLUE, WHITE = (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)
# It fills that camera's view, and faces it.
WALL = np.array([(-9, -9, 0), (9, -9, 0), (0, 9, 0)], np.float32)


def rgb(window):
    return window.get_image_buffer_as_numpy()[:, :, :3]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def depth_at(distance, near=0.1, far=1000):
    return near * (far - distance) / (distance * (far - near))


def assert_matches(found, expected, stray_pixels=0, levels=1.5):
    """A pixel whose centre is within the rasteriser's 1/256 of an edge may fall on either side."""
    errors = np.abs(np.asarray(found, float) - expected).reshape(*SIZE, -1).max(axis=2)
    assert (errors > levels / 255).sum() <= stray_pixels


def rectangle(begin, end, width):
    """The pixels of a line between two points, all in pixels."""
    along = np.subtract(end, begin)
    offsets, length = CENTRES - begin, np.hypot(*along)
    share, aside = offsets @ along / length**2, offsets @ (-along[1], along[0]) / length
    return (share >= 0) & (share <= 1) & (np.abs(aside) <= width / 2)


def trace_mesh(vertices, triangles, normals, colours, ambient, lights, two_sided):
    """The colours and distances that rays from the camera meet."""
    picture, nearest = np.zeros((*SIZE, 3)), np.full(SIZE, np.inf)
    for corners in triangles:
        # In terms of the corners as seen from the eye, a ray that hits has no negative weight.
        weights = RAYS @ np.linalg.inv(vertices[corners] - EYE)
        distance = 1 / weights.sum(axis=2)
        hit = (weights >= 0).all(axis=2) & (distance < nearest) & (distance > 0.1)
        shares = (weights * distance[:, :, None])[hit]
        points, normal = shares @ vertices[corners], unit(shares @ normals[corners])
        light = np.tile(np.array(ambient, float), (len(points), 1))
        for position, colour in lights:
            facing = (unit(position - points) * normal).sum(axis=1, keepdims=True)
            light += (np.abs(facing) if two_sided else facing.clip(0)) * colour
        picture[hit], nearest[hit] = shares @ colours[corners] * light, distance[hit]
    return picture.clip(0, 1), nearest


def mean_normals(vertices, triangles):
    a, b, c = vertices[triangles].swapaxes(0, 1)
    sums = np.zeros(vertices.shape)
    np.add.at(sums, triangles, unit(np.cross(b - a, c - a))[:, None])
    return sums / np.bincount(triangles.ravel(), minlength=len(vertices)).clip(1)[:, None]
