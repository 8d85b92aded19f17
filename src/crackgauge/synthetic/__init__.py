"""Renders synthetic photos of cracked concrete with exact ground truth, from a scene in mm and a camera.

scene = Scene(concrete(rng, (600, 800)), mm_per_texel=0.1, cracks=(wandering_crack(rng, (5, 30), 0.0, 70, 0.4),))
view = render(scene, Camera.facing((600, 800), mm_per_px=0.1))
view.rgb, view.mask, view.cracks[0].width_mm
"""

from crackgauge.synthetic.camera import Camera, Optics
from crackgauge.synthetic.concrete import concrete, photo_albedo
from crackgauge.synthetic.cracks import wandering_crack
from crackgauge.synthetic.random_scenes import random_photo
from crackgauge.synthetic.render import TrueCrack, View, render
from crackgauge.synthetic.scene import Crack, Scene

__all__ = [
    "Camera",
    "Crack",
    "Optics",
    "Scene",
    "TrueCrack",
    "View",
    "concrete",
    "photo_albedo",
    "random_photo",
    "render",
    "wandering_crack",
]
