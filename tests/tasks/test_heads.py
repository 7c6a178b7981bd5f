"""Each family is recognised and cut, and then finds what ONNX Runtime and OpenCV's NMS find."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import neutronkit
from neutronkit import NeutronKitError, tasks
from neutronkit.graph import Builder, Op, Tensor
from neutronkit.tasks.heads.simcc import find_simcc
from neutronkit.tasks.heads.tail import tail_of
from neutronkit.tasks.heads.trace import trace
from neutronkit.tasks.portable.boxes import rotated_overlap
from support import heads
from support.heads import SIZE, converted, decoded, float_model, samples
from support.onnx_models import run_onnx

cv2 = pytest.importorskip("cv2")
SAMPLE = samples()
CONFIDENCE = 0.3


def onnx_outputs(detector):
    return run_onnx(detector.onnx, {"images": SAMPLE.transpose(0, 3, 1, 2).copy()})


def expected_objects(detector, outputs):
    """Rows of the detector's table, the best first, with their boxes, scores and classes."""
    boxes, table = detector.read(*outputs)
    scores, classes = table.max(axis=1), table.argmax(axis=1)
    rows = np.flatnonzero(scores > CONFIDENCE)
    if detector.has_nms:
        rectangles = np.concatenate([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], axis=1)
        kept = cv2.dnn.NMSBoxesBatched(rectangles, scores, classes, CONFIDENCE, detector.iou)
        rows = np.array(kept)
    rows = rows[np.argsort(-scores[rows])]
    assert len(rows) >= 3
    return rows, np.clip(boxes[rows], 0, np.tile(SIZE, 2)), scores[rows], classes[rows]


def assert_finds(found, boxes, scores, classes):
    np.testing.assert_array_equal(found.classes, classes)
    np.testing.assert_allclose(found.scores, scores, atol=1e-4)
    np.testing.assert_allclose(found.boxes, boxes, atol=0.02)


def whole_and_cut(model, wanted=None, anchors=(), **thresholds):
    task = tasks.recognise(model, wanted, anchors)
    cut = tasks.cut(model, task)
    thresholds = {"confidence": CONFIDENCE} | thresholds
    return [decoded(m, t, SAMPLE, **thresholds) for m, t in ((model, task), (cut.model, cut.task))]


@pytest.mark.parametrize("name", heads.FAMILIES)
def test_a_family_is_decoded_as_its_makers_do(name):
    detector, model = heads.FAMILIES[name](), float_model(name)
    anchors, outputs = heads.anchors_of(name), onnx_outputs(detector)
    assert tasks.recognise(model, None, anchors).family == detector.family
    rows, *expected = expected_objects(detector, outputs)
    whole, cut = whole_and_cut(model, anchors=anchors)
    for found in (whole, cut) if detector.points else ():
        points = detector.points(*outputs)[rows]
        np.testing.assert_allclose(found.keypoints[..., :2], points, atol=0.01)
    assert_finds(whole, *expected)
    if "clipped" in name:  # NMS then sees the boxes before they are clipped
        cut = whole_and_cut(model, iou=1.0)[1]
        whole = whole_and_cut(model, iou=1.0)[0]
        expected = whole.boxes, whole.scores, whole.classes
    assert_finds(cut, *expected)


@pytest.mark.parametrize("name", [n for n in heads.FAMILIES if "segment" not in n])
def test_a_cut_model_ends_at_its_layers(name):
    model = float_model(name)
    graph = tasks.cut(model, tasks.recognise(model, None, heads.anchors_of(name))).model.main
    last = {op.kind for op in graph.ops if op.output in graph.outputs}
    assert last <= {"CONV_2D", "FULLY_CONNECTED", "DEPTH_TO_SPACE"}
    assert not {"EXP", "CONCATENATION"} & set(graph.type_counts())


def test_channels_first_ports_are_read_too():
    detector = heads.yolov8("segment")
    model = converted(detector.onnx, keep_io_format=True)
    task, sample = tasks.recognise(model), SAMPLE.transpose(0, 3, 1, 2).copy()
    cut = tasks.cut(model, task)
    expected = whole_and_cut(float_model("yolov8 segment"))[0]
    for found in (
        decoded(m, t, sample, confidence=CONFIDENCE)
        for m, t in ((model, task), (cut.model, cut.task))
    ):
        assert_finds(found, expected.boxes, expected.scores, expected.classes)
        assert (found.masks != expected.masks).mean() < 1e-4


@pytest.mark.parametrize("name", ["yolov8 pose", "yolov8 pose in 0..1"])
def test_key_points(name):
    detector, model = heads.FAMILIES[name](), float_model(name)
    assert tasks.recognise(model).name == "pose"
    outputs = onnx_outputs(detector)
    rows, *_ = expected_objects(detector, outputs)
    expected = outputs[0][0].T[rows, 4 + heads.CLASSES :].reshape(len(rows), heads.POINTS, 3)
    expected[..., :2] *= SIZE if "0..1" in name else 1
    for found in whole_and_cut(model):
        np.testing.assert_allclose(found.keypoints, expected, atol=0.01)


def test_the_landmarks_of_a_face():
    detector = heads.yunet()
    outputs = onnx_outputs(detector)
    rows, *_ = expected_objects(detector, outputs)
    raw = np.concatenate(outputs[9:], axis=1).reshape(-1, 5, 2)
    expected = ((raw + heads.GRID[:, None]) * heads.STEPS[:, None])[rows]
    for found in whole_and_cut(float_model("yunet")):
        np.testing.assert_allclose(found.keypoints[..., :2], expected, atol=0.01)


def test_masks():
    detector, model = heads.yolov8("segment"), float_model("yolov8 segment")
    assert tasks.recognise(model).name == "segment"
    table, prototypes = onnx_outputs(detector)
    rows, boxes, *_ = expected_objects(detector, [table])
    logits = np.einsum("nc,chw->nhw", table[0].T[rows, 4 + heads.CLASSES :], prototypes[0])
    y, x = np.mgrid[: heads.HEIGHT, : heads.WIDTH] + 0.5
    expected = np.array([
        (cv2.resize(image, x.shape[::-1]) > 0) & (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
        for image, (x1, y1, x2, y2) in zip(logits, boxes, strict=True)
    ])  # fmt: skip
    assert expected.mean() > 0.02
    for found in whole_and_cut(model):
        assert (found.masks != expected).mean() < 1e-4


def test_nms_inside_an_onnx_graph_is_left_to_the_host():
    detector = heads.ssd(nms=True)
    boxes, scores, chosen = onnx_outputs(detector)
    outputs = tasks.outputs_before_nms(detector.onnx.SerializeToString())
    order = np.argsort(-scores)
    expected = np.clip(boxes[0, order], 0, 1) * np.tile(SIZE, 2), scores[order], chosen[order, 1]
    assert len(order) > 10
    for found in whole_and_cut(converted(detector.onnx, outputs=outputs), confidence=0.5):
        assert_finds(found, *expected)
    assert tasks.outputs_before_nms(heads.ssd().onnx.SerializeToString()) == ()


def with_postprocess():
    m = heads.Net()
    raw, logits = heads.ssd_layers(m)
    model = converted(m.model(raw, m.Sigmoid(logits)))
    centres, sizes = heads.ssd_priors()
    priors = Builder().constant(np.concatenate([centres[:, ::-1], sizes[:, ::-1]], axis=1))
    options = {
        "x_scale": 10.0,
        "y_scale": 8.0,
        "w_scale": 5.0,
        "h_scale": 4.0,
        "max_detections": 25,
        "max_classes_per_detection": 1,
        "num_classes": heads.CLASSES,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 1.0,
    }
    outputs = [Tensor(f"found:{at}", (), np.dtype(np.float32)) for at in range(4)]
    op = Op("CUSTOM", [*model.main.outputs, priors], outputs)
    op.custom_code = "TFLite_Detection_PostProcess"
    op.custom_options = bytes(flexbuffers.Dumps(options))
    model.main.ops.append(op)
    model.main.outputs, model.signatures = outputs, []
    return model


def test_tflites_custom_operator():
    model = with_postprocess()
    assert tasks.recognise(model).decoder.class_count == heads.CLASSES
    (boxes, classes, scores, _), _ = heads.stored_outputs(model, SAMPLE)
    boxes = np.clip(boxes[0][:, [1, 0, 3, 2]], 0, 1) * np.tile(SIZE, 2)
    for found in whole_and_cut(model, iou=1.0, limit=25):
        assert_finds(found, boxes, scores[0], classes[0])


@pytest.mark.parametrize("name", ["yolov5", "yolov8 pose", "yolox decoded", "ssd", "detr"])
def test_a_quantized_head_is_cut_too(name):
    model = heads.quantized(float_model(name))
    task = tasks.recognise(model)
    assert task.family == heads.FAMILIES[name]().family
    cut = tasks.cut(model, task)
    assert all(tensor.dtype == np.int8 for tensor in cut.model.main.outputs)
    found = decoded(cut.model, cut.task, SAMPLE, confidence=0.1, iou=1.0, limit=999)
    expected = whole_and_cut(float_model(name))[0]
    for box, score in zip(expected.boxes[:5], expected.scores, strict=False):
        is_near = (np.abs(found.boxes - box).max(axis=1) < 4) & (
            np.abs(found.scores - score) < 0.05
        )
        assert is_near.any()


def test_an_unknown_head_becomes_a_float_model_of_its_own():
    detector = heads.unknown()
    model = converted(detector.onnx)
    assert tasks.recognise(model).name == "unknown"
    task = tasks.recognise(model, "detect")
    assert task.is_guess and "no known family" in task.notes[0]
    cut = tasks.cut(model, task)
    assert cut.task.tail and "SOFTPLUS" not in cut.model.main.type_counts()
    assert {op.kind for op in cut.model.main.ops if op.output in cut.model.main.outputs} == {
        "CONV_2D"
    }
    _, *expected = expected_objects(detector, onnx_outputs(detector))
    for found in whole_and_cut(model, "detect"):
        assert_finds(found, *expected)


@pytest.mark.parametrize("scores", ["logits", "probabilities"])
def test_an_unknown_head_with_an_output_each_for_boxes_and_scores(scores):
    m = heads.Net()
    boxes = m.Sigmoid(m.Add(m.flat(4), m.Tanh(m.flat(4))))
    logits = m.flat(7, bias=-1.5)
    parts = [logits if scores == "logits" else m.Sigmoid(logits), boxes]

    def read(table, boxes):
        table = 1 / (1 + np.exp(-table[0])) if scores == "logits" else table[0]
        return heads.corners(boxes[0, :, :2] * SIZE, boxes[0, :, 2:] * SIZE), table

    graph = m.model(*[m.Transpose(part, perm=[0, 2, 1]) for part in parts])
    detector = heads.Detector(graph, read, "", has_nms=scores != "logits")
    _, *expected = expected_objects(detector, onnx_outputs(detector))
    for found in whole_and_cut(converted(graph), "detect"):
        assert_finds(found, *expected)


@pytest.mark.parametrize("twist", ["scores", "points"])
def test_a_head_that_only_resembles_a_family_is_not_trusted(twist):
    """Its columns have the family's letters, so only the proof can tell."""
    m = heads.Net()
    first, second = heads.distances(m)
    scores = m.Sigmoid(m.Sigmoid(m.flat(2)) if twist == "scores" else m.flat(2))
    parts = [first, second, scores]
    if twist == "points":
        parts.append(m.Mul(m.flat(6), m.rng.uniform(50, 90, (6, 1)).astype(np.float32)))
    assert tasks.recognise(converted(m.model(m.Concat(*parts, axis=1)))).family == ""


def test_raw_maps_without_anchors_stay_undecoded():
    m = heads.Net()
    model = converted(m.model(*[m.head(stride, 18) for stride in heads.STRIDES]))
    task = tasks.recognise(model, "detect")
    assert task.gives is tasks.Outputs and "undecoded" in task.notes[0]
    assert tasks.cut(model, task) is None


@pytest.mark.parametrize(
    ("name", "anchors", "message"),
    [
        ("raw darknet", heads.ANCHORS[:-2], "10 numbers, which do not fit"),
        ("raw darknet", np.divide(heads.ANCHORS, 96).tolist(), "in the input's pixels"),
        ("yolov8", heads.ANCHORS, "needs no --anchors"),
    ],
)
def test_anchors_that_do_not_fit_are_refused(name, anchors, message):
    with pytest.raises(NeutronKitError, match=message):
        tasks.recognise(float_model(name), None, anchors)


def as_opencv(box):
    x, y, width, height, angle = box.tolist()
    return (x, y), (width, height), np.degrees(angle)


@pytest.mark.parametrize("name", ["rotated", "rotated without nms"])
def test_rotated_boxes(name):
    detector, model = heads.OTHERS[name](), float_model(name)
    assert tasks.recognise(model).family == detector.family
    table = onnx_outputs(detector)[0][0].T if detector.has_nms else onnx_outputs(detector)[0][0]
    scores = table[:, 4:-1].max(axis=1) if detector.has_nms else table[:, 4]
    table = table[np.argsort(-scores)[: min(40, (scores > CONFIDENCE).sum())]]
    outlines = np.array([cv2.boxPoints(as_opencv(row[[0, 1, 2, 3, -1]])) for row in table])
    upright = np.clip(np.hstack([outlines.min(axis=1), outlines.max(axis=1)]), 0, np.tile(SIZE, 2))
    for found in whole_and_cut(model, iou=1.0, limit=40):
        np.testing.assert_allclose(found.rotated[:, :4], table[:, :4], atol=0.02)
        np.testing.assert_allclose(
            np.exp(1j * found.rotated[:, 4]), np.exp(1j * table[:, -1]), 1e-3
        )
        np.testing.assert_allclose(found.boxes, upright, atol=0.02)
        assert found.to_json([])["detections"][0]["angle"] == pytest.approx(table[0, -1], abs=1e-3)


def test_the_overlap_of_rotated_boxes_is_that_of_their_gaussians():
    boxes = np.random.default_rng(0).uniform([-3, -3, 4, 2, -1], [3, 3, 12, 6, 2], (6, 5))
    places = np.stack(np.mgrid[-25:25:0.1, -25:25:0.1], axis=-1).reshape(-1, 2)
    roots = []
    for box in boxes:
        # A rectangle's corners have three times the variance of its area.
        covariance = np.cov(cv2.boxPoints(as_opencv(box)).T, bias=True) / 3
        offsets = places - box[:2]
        density = np.exp(-(offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1) / 2)
        roots.append(np.sqrt(density / density.sum()))
    expected = 1 - np.sqrt(np.maximum(1 - np.array(roots) @ np.array(roots).T, 0))
    np.testing.assert_allclose(rotated_overlap(boxes, boxes), expected, atol=1e-3)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_simcc(order):
    names, bins = np.array([["a", "b"], [192, 128]], object)[:, order]
    detector = heads.simcc(names, bins)
    model = converted(detector.onnx)
    task, outputs = tasks.recognise(model), onnx_outputs(detector)
    assert (task.name, task.is_sure) == ("pose", True)
    x, y = (outputs[at][0] for at in order)
    expected = np.stack([x.argmax(1) / 2, y.argmax(1) / 2, np.minimum(x.max(1), y.max(1))], axis=1)
    np.testing.assert_allclose(decoded(model, task, SAMPLE).keypoints[0], expected, atol=1e-3)


def test_simcc_on_a_square_input_goes_by_the_outputs_names():
    graph = converted(heads.simcc(("simcc_y", "simcc_x"), (128, 128)).onnx).main
    assert find_simcc(graph, (64, 64)).x.output == 1
    assert find_simcc(graph, (96, 64)) is None


@pytest.mark.parametrize("selects", [False, True])
def test_rtdetr_is_stretched_and_takes_no_nms(selects):
    m = heads.Net()
    boxes = m.Transpose(m.Sigmoid(m.Add(m.flat(4, gain=0.2), m.Tanh(m.flat(4)))), perm=[0, 2, 1])
    scores = m.Transpose(m.Sigmoid(m.flat(2, bias=-3.0)), perm=[0, 2, 1])
    graph = m.model(m.Concat(boxes, scores, axis=2))
    table = run_onnx(graph, {"images": SAMPLE.transpose(0, 3, 1, 2).copy()})[0][0]
    rows, classes = np.nonzero(table[:, 4:] > CONFIDENCE)
    if selects:
        top, index = m.TopK(m.Flatten(scores), [100], outputs=2)
        label = m.Unsqueeze(m.Cast(m.Mod(index, 2), to=heads.onnx.TensorProto.FLOAT), [2])
        chosen = m.Gather(boxes, m.Reshape(m.Div(index, 2), [-1]), axis=1)
        graph = m.model(m.Concat(chosen, m.Unsqueeze(top, [2]), label, axis=2))
    stated = {"head": "RTDETRDecoder"} if selects else {"description": "Ultralytics rtdetr-l model"}
    heads.onnx.helper.set_model_props(graph, {"author": "Ultralytics", "task": "detect", **stated})
    model = converted(graph)
    task = tasks.recognise(model)
    assert (task.family, task.is_sure, task.image.resize) == ("RT-DETR", True, "stretch")
    order = np.argsort(-table[rows, 4 + classes])
    rows, classes = rows[order], classes[order]
    boxes = np.clip(heads.corners(table[rows, :2], table[rows, 2:4]), 0, 1) * np.tile(SIZE, 2)
    for found in whole_and_cut(model, multi_label=True, iou=0.1):
        assert_finds(found, boxes, table[rows, 4 + classes], classes)


def test_a_tail_that_writes_a_variable_is_traced():
    graph = converted(heads.yolov8().onnx).main
    graph.ops.append(Op("ASSIGN_VARIABLE", [Builder().ints([0]), graph.outputs[0]], []))
    assert trace(tail_of(graph).graph).ends


def test_a_task_that_the_head_cannot_do_is_refused():
    with pytest.raises(NeutronKitError, match=r"--task pose does not fit.*Use --task detect"):
        tasks.recognise(float_model("yolov8"), "pose")
    assert tasks.recognise(float_model("yolov8 pose"), "detect").name == "detect"


@pytest.mark.parametrize(
    ("path", "family"),
    [
        ("tasks/yolov8n_float.tflite", "YOLOv8"),
        ("vendor-pairs/yolov8n.tflite", "YOLOv8"),
        ("vendor-pairs/ultraface_slim.tflite", "SSD"),
        ("tflite/ssd_mobilenet_v1_uint8.tflite", "SSD"),
        ("onnx/ultraface_rfb_320.onnx", "SSD"),
        ("onnx/yunet_n_320.onnx", "YuNet"),
        ("onnx/fastestdet.onnx", "FastestDet"),
        ("tasks/yolov5n_fp16.onnx", "YOLOv5"),
        ("vendor-pairs/nanodet.tflite", "NanoDet"),
    ],
)
def test_trained_models(corpus, path, family):
    file = corpus / path
    model = converted(heads.onnx.load(file)) if file.suffix == ".onnx" else heads.read_model(file)
    task = tasks.recognise(model)
    assert (task.name, task.family) == ("detect", family)


def test_yunet_finds_the_faces_that_opencv_finds_with_it(corpus):
    path = corpus / "onnx/yunet_n_320.onnx"
    theirs = cv2.FaceDetectorYN.create(str(path), "", (320, 320), 0.6, 0.3)
    model, faces = converted(heads.onnx.load(path)), 0
    cut = tasks.cut(model, tasks.recognise(model))
    built = heads.write_model(tasks.attach(cut.model, cut.task))
    for file in sorted(corpus.glob("data/photos/coco_*"))[:12]:
        photo = cv2.resize(cv2.imread(str(file)), (320, 320))
        (found,) = neutronkit.predict(built, photo[..., ::-1], confidence=0.6, iou=0.3).results
        expected = theirs.detect(photo)[1]
        assert len(found) == (0 if expected is None else len(expected))
        for at in range(len(found)):
            np.testing.assert_allclose(found.scores[at], expected[at, 14], atol=1e-3)
            np.testing.assert_allclose(found.boxes[at, :2], expected[at, :2].clip(0), atol=0.1)
            np.testing.assert_allclose(
                found.keypoints[at, :, :2].flat, expected[at, 4:14], atol=0.1
            )
        faces += len(found)
    assert faces >= 3
