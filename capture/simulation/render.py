"""Cast a ray through each pixel: side faces, notched edges, soft shadows and sensor noise."""

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from woodencube.capture.simulation.scene import Scene, WoodenBlock
from woodencube.capture.simulation.wood import Wood
from woodencube.dataset.labels import Label
from woodencube.geometry.arrays import Floats, Rgb
from woodencube.geometry.boxes import canonical_quad, clip_to_image, convex_hull, envelope
from woodencube.geometry.camera import View

_AMBIENT = 0.45
_SUBPIXELS = 2  # on blocks, whose edges the labels are measured against
_MARCH_MM = 0.7


def render(scene: Scene, view: View, *, exposure: float = 1.0, noise: float = 0.012) -> Rgb:
    """The picture that a camera would take."""
    rng, wood = np.random.default_rng([scene.seed, 2]), Wood(scene.seed)
    light = _board(scene, view, wood, rng.uniform(0, np.pi))
    camera_mm = view.base_T_camera[:2, 3]
    for block in sorted(scene.blocks, key=lambda block: -np.hypot(*(camera_mm - (block.x_mm, block.y_mm)))):
        _paint_block(light, block, scene, view, wood)
    light = cv2.GaussianBlur(light * exposure, (0, 0), 0.6).astype(np.float32)
    light += noise * np.sqrt(light) * rng.standard_normal(light.shape, np.float32)
    return np.rint(255 * np.clip(light, 0, 1) ** (1 / 2.2)).astype(np.uint8)


def true_labels(scene: Scene, view: View) -> list[Label]:
    """The top face of each block in sight. Those that the border cuts are difficult."""
    labels = []
    for block in _in_sight(scene, view):
        quad = canonical_quad(view.project(block.top))
        labels.append(Label(quad, block.kind, int(((quad < 0) | (quad > (view.width, view.height))).any())))
    return labels


def silhouettes(scene: Scene, view: View) -> list[Floats]:
    """The outline of each block of :func:`true_labels`, side faces included."""
    return [convex_hull(view.project(block.corners)) for block in _in_sight(scene, view)]


def _in_sight(scene: Scene, view: View) -> list[WoodenBlock]:
    frame = np.array([[0, 0], [view.width, 0], [view.width, view.height], [0, view.height]], np.float32)
    return [
        block
        for block in scene.blocks
        if cv2.intersectConvexConvex(view.project(block.top).astype(np.float32), frame)[0] > 0
    ]


def _pixel_centres(xyxy: Floats, subpixels: int = 1) -> Floats:
    xs, ys = (np.arange(xyxy[axis] * subpixels, xyxy[axis + 2] * subpixels) for axis in range(2))
    centres: Floats = (np.stack(np.meshgrid(xs, ys), axis=-1) + 0.5) / subpixels
    return centres


def _board(scene: Scene, view: View, wood: Wood, grain_rad: float) -> Floats:
    origin = view.base_T_camera[:3, 3]
    rays = view.rays(_pixel_centres(np.array([0, 0, view.width, view.height])))
    x, y = (origin[axis] - rays[..., axis] * origin[2] / rays[..., 2] for axis in range(2))
    albedo = wood.albedo(x * np.cos(grain_rad) + y * np.sin(grain_rad), y * np.cos(grain_rad) - x * np.sin(grain_rad))

    def shade(outlines_mm: list[Floats], softness_mm: float) -> Floats:
        cover = np.zeros((view.height, view.width), np.float32)
        for outline in outlines_mm:
            cv2.fillConvexPoly(cover, np.rint(convex_hull(view.project(outline))).astype(np.int32), (1,))
        width = int(3 * softness_mm * view.focal_px / origin[2]) | 1
        return np.asarray(cv2.blur(cv2.blur(cover, (width, width)), (width, width)), np.float32)

    to_light = scene.to_light
    shadow = shade([block.corners - block.corners[:, 2:] * to_light / to_light[2] for block in scene.blocks], 2.5)
    contact = shade([block.face(0) for block in scene.blocks], 4)
    lit = _AMBIENT * (1 - 0.85 * contact) + (1 - _AMBIENT) * to_light[2] * (1 - shadow)
    light: Floats = (albedo * lit[..., None]).astype(np.float32)
    return light


def _paint_block(light: Floats, block: WoodenBlock, scene: Scene, view: View, wood: Wood) -> None:
    xyxy = clip_to_image(envelope(view.project(block.corners)).round() + np.array([-1, -1, 1, 1]), light.shape)
    x0, y0, x1, y1 = xyxy.astype(int)
    if x0 == x1 or y0 == y1:
        return
    base_R_block = Rotation.from_euler("z", block.yaw_rad).as_matrix()
    origin = (view.base_T_camera[:3, 3] - (block.x_mm, block.y_mm, 0)) @ base_R_block
    rays = view.rays(_pixel_centres(xyxy, _SUBPIXELS)) @ base_R_block
    points, normals, hit = _trace(block, origin, rays)

    # Each block is cut from its own part of the sheet, and keeps that part wherever it is seen from.
    along, across, tint = np.random.default_rng([scene.seed, scene.blocks.index(block)]).uniform(0, 1, 3)
    x, y, z = np.moveaxis(points, -1, 0)
    albedo = wood.albedo(x + 0.2 * z + 300 * along, y + 0.8 * z + 300 * across) * (0.9 + 0.25 * tint)
    buried = block.depth_mm(x, y) * (normals[..., 2] > 0)
    sky = (0.6 + 0.4 * normals[..., 2]) * (0.55 + 0.45 * z / block.size_mm[2])
    lit = (_AMBIENT * sky + (1 - _AMBIENT) * np.maximum(normals @ (scene.to_light @ base_R_block), 0)) * np.exp(
        -((buried / 16) ** 2)
    )
    layers = np.concatenate([albedo * lit[..., None], np.ones_like(lit)[..., None]], axis=-1) * hit[..., None]
    layers = cv2.resize(layers.astype(np.float32), (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA)
    light[y0:y1, x0:x1] = light[y0:y1, x0:x1] * (1 - layers[..., 3:]) + layers[..., :3]


def _trace(block: WoodenBlock, origin: Floats, rays: Floats) -> tuple[Floats, Floats, Floats]:
    """Where rays in the block's frame meet it, the normals there, and 1 for the rays that do."""
    width, length, height = block.size_mm
    shape, rays = rays.shape, np.where(rays == 0, 1e-12, rays).reshape(-1, 3)
    low, high = (
        (np.array(ends) - origin) / rays for ends in ((-width / 2, -length / 2, 0), (width / 2, length / 2, height))
    )
    entries, leaves = np.minimum(low, high), np.maximum(low, high).min(axis=1)
    distance, normals = entries.max(axis=1), -np.sign(rays) * np.eye(3)[entries.argmax(axis=1)]

    def gap_mm(which: np.ndarray) -> Floats:
        x, y, z = (origin + distance[which, None] * rays[which]).T
        gap: Floats = z - height + block.depth_mm(x, y)
        return gap

    # Rays that enter through a cut walk on until they meet its floor or leave the block.
    carved = np.flatnonzero(distance < leaves)
    walking = carved = carved[gap_mm(carved) > 1e-6]
    while len(walking):
        distance[walking] += _MARCH_MM
        walking = walking[(gap_mm(walking) > 0) & (distance[walking] < leaves[walking])]
    points = origin + distance[:, None] * rays
    x, y = points[carved, :2].T
    slopes = [(block.depth_mm(x + dx, y + dy) - block.depth_mm(x - dx, y - dy)) / 0.4 for dx, dy in np.eye(2) * 0.2]
    tilted = np.column_stack([*slopes, np.ones_like(x)])
    normals[carved] = tilted / np.linalg.norm(tilted, axis=1, keepdims=True)
    points[:, 2] = points[:, 2].clip(0, height)
    return points.reshape(shape), normals.reshape(shape), (distance < leaves).astype(float).reshape(shape[:2])
