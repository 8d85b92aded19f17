"""One small labelled set, and a writer for each format that writes it as the format's own tool does."""

import base64
import io
import json
from itertools import groupby

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from crackgauge.labels.reading import read_labelled
from crackgauge.labels.settings import LabelSettings

WIDTH, HEIGHT = 90, 60
CRACKS = [[(5.2, 8.1), (40.7, 20.3), (84.1, 14.6), (84.6, 19.9), (40.2, 25.8), (4.4, 12.7)]]
BRANCH = [(30.3, 22.4), (35.6, 23.3), (22.8, 55.1), (18.2, 53.6)]
SPALL = [(60, 35), (80, 35), (80, 50), (60, 50)]
# By photo, then by class. Two share a file name, and one has no crack.
SET = {
    "deck/a 1.png": {"crack": CRACKS, "spalling": [SPALL]},
    "pier/a 1.png": {"crack": [*CRACKS, BRANCH]},
    "pier/Süd.png": {},
}


def filled(polygons):
    if not polygons:
        return np.zeros((HEIGHT, WIDTH), np.uint8)
    encoded = coco_mask.frPyObjects([np.ravel(polygon).tolist() for polygon in polygons], HEIGHT, WIDTH)
    return np.ascontiguousarray(coco_mask.decode(coco_mask.merge(encoded)))


TRUTH = filled(CRACKS)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray | Image.Image):
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path, quality=90)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")


def photo(mask=TRUTH):
    return (np.random.default_rng(0).integers(150, 170, (*mask.shape, 3)) - 90 * mask[..., None]).astype(np.uint8)


def labels(folder, **options):
    return [sample.read()[1] for sample in read_labelled(folder, LabelSettings(**options))]


def lengths(flat):
    return [0] * int(flat[0]) + [len(list(run)) for _, run in groupby(flat)]


def write_masks(folder, drawn):
    for name, classes in drawn.items():
        mask = Image.fromarray(filled(classes.get("crack")) + 2 * filled(classes.get("spalling")))
        mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        put(folder / "masks" / name, mask)


def write_coco(folder, drawn, outline=lambda polygon: [np.ravel(polygon).tolist()], size=(WIDTH, HEIGHT), **more):
    numbers = {"spalling": 1, "crack": 7}
    content = {
        "images": [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(drawn)],
        "categories": [{"id": number, "name": name} for name, number in numbers.items()],
        "annotations": [
            {"image_id": n, "category_id": numbers[name], "segmentation": outline(polygon)}
            for n, classes in enumerate(drawn.values())
            for name, polygons in classes.items()
            for polygon in polygons
        ],
    }
    put(folder / "annotations/instances_default.json", content | more)


def write_coco_rle(folder, drawn):
    def compressed(polygon):
        encoded = coco_mask.encode(np.asfortranarray(filled([polygon])))
        return encoded | {"counts": encoded["counts"].decode()}

    write_coco(folder, drawn, compressed)


def write_coco_counts(folder, drawn):
    write_coco(
        folder, drawn, lambda polygon: {"size": [HEIGHT, WIDTH], "counts": lengths(filled([polygon]).ravel("F"))}
    )


def write_yolo(folder, drawn):
    put(folder / "data.yaml", "path: .\nnames:\n  0: spalling\n  1: crack  # ours\n")
    for name, classes in drawn.items():
        rows = [
            " ".join([str(int(kind == "crack")), *(f"{v:.6f}" for v in np.ravel(np.divide(polygon, (WIDTH, HEIGHT))))])
            for kind, polygons in classes.items()
            for polygon in polygons
        ]
        put((folder / "labels" / name).with_suffix(".txt"), "\r\n".join(rows))


def labelme(folder, name, shapes, **more):
    content = {"shapes": shapes, "imagePath": name.split("/")[-1], "imageWidth": WIDTH, "imageHeight": HEIGHT}
    put((folder / "images" / name).with_suffix(".json"), content | {"imageData": None} | more)


def write_labelme(folder, drawn, shape=lambda polygon: {"shape_type": "polygon", "points": polygon}):
    for name, classes in drawn.items():
        labelme(folder, name, [{"label": kind} | shape(each) for kind, all_ in classes.items() for each in all_])


def tight(polygon):
    left, top, right, bottom = Image.fromarray(filled([polygon])).getbbox()
    return filled([polygon])[top:bottom, left:right], left, top


def write_labelme_masks(folder, drawn):
    def shape(polygon):
        (pixels, left, top), png = tight(polygon), io.BytesIO()
        Image.fromarray(pixels).save(png, "PNG")
        corners = [[left, top], [left + pixels.shape[1] - 1, top + pixels.shape[0] - 1]]
        return {"shape_type": "mask", "points": corners, "mask": base64.b64encode(png.getvalue()).decode()}

    write_labelme(folder, drawn, shape)


def cvat(folder, shapes_by_photo):
    images = (
        f'<image id="0" name="{name}" width="{WIDTH}" height="{HEIGHT}">{shapes}<tag label="wet"/></image>'
        for name, shapes in shapes_by_photo.items()
    )
    put(
        folder / "annotations.xml",
        f'<?xml version="1.0" encoding="utf-8"?><annotations>{"".join(images)}</annotations>',
    )


def cvat_polygon(kind, polygon, z_order=0):
    return f'<polygon label="{kind}" z_order="{z_order}" points="{";".join(f"{x},{y}" for x, y in polygon)}"/>'


def write_cvat(folder, drawn, element=cvat_polygon):
    cvat(
        folder,
        {name: "".join(element(kind, each) for kind in own for each in own[kind]) for name, own in drawn.items()},
    )


def write_cvat_masks(folder, drawn):
    def element(kind, polygon):
        pixels, left, top = tight(polygon)
        rle, (height, width) = ", ".join(map(str, lengths(pixels.ravel()))), pixels.shape
        return f'<mask label="{kind}" rle="{rle}" left="{left}" top="{top}" width="{width}" height="{height}"/>'

    write_cvat(folder, drawn, element)


def region(kind, value, **more):
    return {"type": kind, "original_width": WIDTH, "original_height": HEIGHT, "value": value} | more


def per_cent(points):
    return (np.divide(points, (WIDTH, HEIGHT)) * 100).tolist()


def studio_polygon(kind, polygon):
    return region("polygonlabels", {"points": per_cent(polygon), "polygonlabels": [kind]})


def write_studio(folder, drawn, result=studio_polygon):
    tasks = [
        {
            "data": {"image": f"/data/local-files/?d=photos/{name.replace(' ', '%20')}"},
            "annotations": [{"result": [result(kind, each) for kind in own for each in own[kind]]}],
            "predictions": [{"result": [studio_polygon("crack", SPALL)]}],
        }
        for name, own in drawn.items()
    ]
    put(folder / "project-1.json", tasks)


def write_studio_brush(folder, drawn):
    def result(kind, polygon):
        rgba = (filled([polygon])[..., None] * np.uint8([200, 0, 90, 255])).ravel()
        bits = f"{len(rgba):032b}00111" + "0010" * 3 + "1111"
        bits += "".join(f"111{len(list(run)) - 1:016b}{value:08b}" for value, run in groupby(rgba))
        rle = np.packbits(np.array(list(bits), np.uint8)).tolist()
        return region("brushlabels", {"format": "rle", "rle": rle, "brushlabels": [kind]})

    write_studio(folder, drawn, result)


def write_studio_minimal(folder, drawn):
    sizes = {"original_width": WIDTH, "original_height": HEIGHT}
    tasks = [
        {"image": f"s3://bucket/{name}?signature=1", "annotation_id": 4}
        | {"label": [studio_polygon(kind, each)["value"] | sizes for kind in own for each in own[kind]]}
        for name, own in drawn.items()
    ]
    put(folder / "project-1.json", tasks)


SHAPE_WRITERS = [write_coco, write_yolo, write_labelme, write_cvat, write_studio]
PIXEL_WRITERS = [write_coco_rle, write_coco_counts, write_labelme_masks, write_cvat_masks, write_studio_brush]
WRITERS = [write_masks, *SHAPE_WRITERS, *PIXEL_WRITERS, write_studio_minimal]


def written(folder, write, drawn=SET):
    for name, classes in drawn.items():
        put(folder / "images" / name, photo(filled(classes.get("crack"))))
    write(folder, drawn)
    return folder


def mask_folder(folder, *masks, suffix=".png"):
    for index, mask in enumerate(masks):
        put(folder / f"images/{index}.png", photo())
        put(folder / f"masks/{index}{suffix}", mask)
    return folder
