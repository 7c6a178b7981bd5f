"""The classes of the public data sets that most detectors are trained on."""

COCO_CLASSES = (
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat"),
    *("traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat"),
    *("dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "backpack"),
    *("umbrella", "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball"),
    *("kite", "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket"),
    *("bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple"),
    *("sandwich", "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair"),
    *("couch", "potted plant", "bed", "dining table", "toilet", "tv", "laptop", "mouse"),
    *("remote", "keyboard", "cell phone", "microwave", "oven", "toaster", "sink"),
    *("refrigerator", "book", "clock", "vase", "scissors", "teddy bear", "hair drier"),
    "toothbrush",
)
COCO_IDS = tuple(i for i in range(1, 91) if i not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83))
"""The category id of each of COCO_CLASSES."""

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
UNUSED = "n/a"
"""The name of an index that stands for no class."""


def usual_orders(class_count: int) -> list[tuple[str, ...]]:
    """The classes that a model with this many has, if it was trained on COCO or Pascal VOC."""
    by_id = dict(zip(COCO_IDS, COCO_CLASSES, strict=True))
    with_gaps = tuple(by_id.get(index, UNUSED) for index in range(1, 91))
    plain = [VOC_CLASSES, COCO_CLASSES, with_gaps]
    orders = [*plain, *(("background", *names) for names in plain)]
    orders.append((UNUSED, *with_gaps, "no object"))  # DETR
    return [names for names in orders if len(names) == class_count]
