"""The firmware's C computes on a Cortex-M33 what Python computes."""

import re
import subprocess

import numpy as np
import pytest

from neutronkit import tasks
from neutronkit.datasets.input_types import as_input
from neutronkit.firmware import write_firmware
from neutronkit.frontends.audio import keywords, parse_features
from neutronkit.frontends.windows import Windows
from neutronkit.graph import Builder, Quant
from neutronkit.graph.states import settle_states
from neutronkit.preprocessing import Preprocessing
from neutronkit.tasks.portable.anomaly import AnomalyScorer
from neutronkit.tasks.portable.decoders import Classifier
from neutronkit.tasks.portable.denoise import Denoiser
from neutronkit.tasks.task import Task
from neutronkit.tflite import Session, read_model, write_model
from support import heads
from support.cortex_m33 import compile_program, needs_emulator, run_program
from support.quantized import QuantizedBuilder
from support.sounds import speech_like

pytestmark = needs_emulator
SOUND = speech_like(24000)
PCM = (SOUND * 32768).astype(np.int16)


def with_task(model, **fields):
    parsed = read_model(model)
    task = Task(output_count=len(parsed.main.outputs), **fields)
    return write_model(tasks.attach(parsed, task))


def classifier(shape, quant=None, classes=3, activation="softmax", **fields):
    b = QuantizedBuilder(0)
    x = b.activation(shape, quant)
    model = b.model(b.fully_connected(b.reshape(x, (1, x.size)), classes))
    return with_task(model, name="classify", decoder=Classifier(0, activation), **fields)


def sound_classifier(text, shape, **fields):
    """Its input's range is that of the features."""
    features = parse_features(text).fitted(shape)
    real = np.array(list(features.inputs([SOUND])))
    scale = (max(real.max(), 0) - min(real.min(), 0)) / 255
    quant = Quant.of(scale, -128 - round(min(real.min(), 0) / scale))
    return classifier(shape, quant, front_end=features, **fields), features, real


def run(folder, main, data=None, **models):
    firmwares = {name: write_firmware(name, model) for name, model in models.items()}
    return run_program(compile_program(folder, firmwares, main, data))


def steps_apart(found, expected):
    assert np.unique(expected).size > 40
    return np.abs(np.reshape(found, np.shape(expected)).astype(int) - expected).max()


def test_every_front_end_gives_the_same_input_in_one_program(tmp_path):
    cases = {
        "kws": ("mlperf-kws", (1, 49, 10, 1)),
        "sww": ("mlperf-sww", (1, 30, 1, 40)),
        "speech": ("micro_speech", (1, 1960)),
        "loud": ("microfrontend:window=64ms,gain=40,pcan=no,stride=7", (1, 40, 9)),
        "kaldi": ("mfcc:convention=kaldi", (1, 20, 13)),
        "rosa": ("logmel:convention=librosa,fft=420,window=400,hop=200,bands=32", (1, 1, 32, 20)),
        "parts": ("stft:window=200,hop=199,fft=225,complex=yes,stride=2", (1, 2, 4, 113)),
        "raw": ("waveform:hop=512,pad=64", (1, 576)),
    }
    made = {name: sound_classifier(*case) for name, case in cases.items()}
    main = "".join(
        f"{name}_init(); for (int i = 0; i < 24000; i += 375) {name}_feed(data + i, 375);"
        f"report({name}_result()->runs);"
        for name in made
    )
    done = run(tmp_path, main, PCM, **{name: model for name, (model, _, _) in made.items()})
    inputs = iter(done.inputs)
    for (name, (model, _, real)), report in zip(made.items(), done.reports, strict=True):
        (runs,) = np.frombuffer(report, np.uint32)
        assert runs >= max(len(real) - 1, 3), name  # a file's padding at the end may give one more
        expected = as_input(read_model(model).main.inputs[0]).stored(real[:runs])
        found = [next(inputs)[0] for _ in range(runs)]
        assert steps_apart(found, expected) <= (name not in ("speech", "loud")), name


def test_keywords_fire_when_python_says(tmp_path):
    names = ("_silence_", 'a "nk_b" */ ??/ é', "no")
    model, features, _ = sound_classifier(
        "logmel:stride=2,smooth=0.06,refractory=0.1", (1, 5, 40), names=names
    )
    main = """kws_init(); send(REPORT, kws_class_name(1), 18);
        for (int i = 0; i < 24000; i += 100)
            if (kws_feed(data + i, 100)) report(*kws_result());"""
    program = compile_program(tmp_path, {"kws": write_firmware("kws", model)}, main, PCM)
    best = iter(np.random.default_rng(0).integers(0, 3, 99).repeat(5))
    done = run_program(program, lambda _: [np.int8(np.eye(3)[next(best)] * 200 - 100)])
    assert done.reports[0] == names[1].encode()
    layout = [("runs", "u4"), ("class", "i4"), ("score", "f4"), ("scores", "3f4"), ("word", "i4")]
    results = np.frombuffer(b"".join(done.reports[1:]), layout)
    task, quant = (
        tasks.read_task(read_model(model)),
        as_input(read_model(model).main.outputs[0]).quant,
    )
    scores = np.array([task.decode(outputs, quant=[quant]).scores for outputs in done.outputs])
    np.testing.assert_allclose(results["scores"], scores, atol=1e-6)
    expected = keywords.detect(features, scores, names)
    assert {word for _, word in expected} == {1, 2}
    assert [(at, word) for at, word in enumerate(results["word"]) if word >= 0] == expected


def test_pictures_of_any_size_are_fitted_alike(tmp_path):
    photo = heads.photos(size=(67, 45))[0]
    photo[10:20, 10:30] = 255  # an edge, at which the bicubic filter overshoots
    cases = {
        "plain": ((1, 24, 32, 3), Preprocessing()),
        "boxed": (
            (1, 3, 40, 40),
            Preprocessing(resize="letterbox", color="bgr", std=(255, 300, 400)),
        ),
        "grey": ((1, 50, 60, 1), Preprocessing(resize="crop", crop=0.875)),
        "cubic": ((1, 20, 20, 3), Preprocessing(resize="crop", interpolation="bicubic")),
        "same": ((1, 45, 67, 3), Preprocessing()),
    }
    quant = Quant.of(1 / 255, -128)
    models = {
        name: classifier(shape, quant, image_shape=shape, preprocessing=how)
        for name, (shape, how) in cases.items()
    }
    main = "".join(f"{n}_init(); {n}_feed(data, 67, 45, {n.upper()}_RGB888);" for n in models)
    main += "plain_feed(data, 67, 45, PLAIN_GREY8); same_feed(data, 67, 45, SAME_RGB565);"
    done = run(tmp_path, main, photo, **models)

    def expected(name, picture):
        parsed = read_model(models[name])
        return tasks.read_task(parsed).image.prepare(picture, [as_input(parsed.main.inputs[0])])[0]

    for name, (found,) in zip(models, done.inputs, strict=False):
        assert steps_apart(found, expected(name, photo)) <= 1, name
    grey = photo.ravel()[: 45 * 67].reshape(45, 67, 1)
    assert steps_apart(done.inputs[-2][0], expected("plain", grey)) <= 1
    packed = np.frombuffer(photo.tobytes(), "<u2", 45 * 67).reshape(45, 67, 1)
    colours = np.rint((packed >> [11, 5, 0] & [31, 63, 31]) * 255 / [31, 63, 31]).astype(np.uint8)
    assert steps_apart(done.inputs[-1][0], expected("same", colours)) <= 1


def test_boxes_are_in_the_pixels_of_the_picture(tmp_path):
    model, photo = heads.finished("yolov8"), heads.photos(size=(150, 70))[0]
    main = """yolo_init(); yolo_feed(data, 150, 70, YOLO_RGB888);
        send(REPORT, yolo_result()->boxes, 16 * (size_t)yolo_result()->count);"""
    done, parsed = run(tmp_path, main, photo, yolo=model), read_model(model)
    quant = [as_input(tensor).quant for tensor in parsed.main.outputs]
    expected = tasks.read_task(parsed).decode(done.outputs[0], (150, 70), quant).boxes
    assert len(expected) >= 3
    np.testing.assert_allclose(np.frombuffer(done.reports[0], "4f4"), expected, atol=0.01)


def test_readings_slide_through_the_window_and_an_autoencoder_scores_them(tmp_path):
    windows, b = Windows(8, 3, ("x", "y"), (0, 1), channels_first=True), QuantizedBuilder(0)
    x = b.activation((1, 2, 8))
    model = b.model(b.fully_connected(x, 8, keep_num_dims=True))
    model = with_task(model, name="anomaly", front_end=windows, decoder=AnomalyScorer(0, True, 4.0))
    readings = np.random.default_rng(0).normal(size=(60, 2)).astype(np.float32)
    main = """imu_init();
        for (int i = 0; i < 120; i += 4) if (imu_feed(data + i, 2)) report(*imu_result());"""
    done, port = run(tmp_path, main, readings, imu=model), as_input(x)
    expected = [windows.prepare(readings[at : at + 8], [port]) for at in range(0, 53, 3)]
    assert steps_apart(done.inputs, expected) == 0
    results = np.frombuffer(b"".join(done.reports), "u4, f4, i4")
    y = read_model(model).main.outputs[0]
    errors = y.quant.dequantize(np.array(done.outputs)) - x.quant.dequantize(np.array(expected))
    np.testing.assert_allclose(results["f1"], (errors**2).mean(axis=(1, 2, 3, 4)), rtol=1e-5)
    np.testing.assert_array_equal(results["f2"], results["f1"] > 4)


def test_a_denoisers_sound_is_what_python_restores(tmp_path):
    cases = {
        "mask": ("stft:window=400,hop=100,fft=512,taper=none,pad=300", (1, 257, 3), "LOGISTIC"),
        "parts": ("stft:window=315,hop=105,fft=315,complex=yes", (1, 158, 1, 2), "TANH"),
        "wave": ("waveform:window=200,hop=100", (1, 2, 200), "TANH"),
    }
    features, models, main = {}, {}, "static int16_t cleaned[4000];"
    for name, (text, shape, kind) in cases.items():
        b, features[name] = Builder(), parse_features(text).fitted(shape, is_stateful=True)
        model = write_model(b.finish(b.op(kind, [b.input("x", shape)])))
        models[name] = with_task(
            model, name="denoise", front_end=features[name], decoder=Denoiser(0)
        )
        main += f"""{name}_init(); {name}_feed(data, cleaned, 4000);
            send(REPORT, cleaned + {name.upper()}_DELAY, 2 * (4000 - {name.upper()}_DELAY));"""
    done = run(tmp_path, main, PCM[:4000], **models)
    for (name, how), report in zip(features.items(), done.reports, strict=True):
        session, found = Session(models[name]), np.frombuffer(report, np.int16)
        outputs = [session.run([x.reshape(cases[name][1])])[0] for x in how.inputs([SOUND])]
        expected = np.rint(how.restore(SOUND, outputs)[: len(found)] * 32768).clip(-32768, 32767)
        assert steps_apart(found, expected) <= 1, name


def test_nxps_file_gets_its_kernel_and_no_others(corpus):
    ours, theirs = (corpus / f"vendor-pairs/cifarnet{end}.tflite" for end in ("", ".mcxn94x"))
    files = write_firmware("net", ours.read_bytes(), theirs.read_bytes()).files
    calls = re.findall(r"resolver->(\w+)", files["net_interpreter.cpp"].decode())
    assert calls == ["AddDequantize", "AddSoftmax", "AddCustom"]
    assert bytes.fromhex("".join(re.findall(r"0x(..),", files["net_model_data.c"].decode()))) == (
        theirs.read_bytes()
    )


def test_a_model_that_can_have_no_firmware_gets_a_note():
    b = Builder()
    x = b.input("ids", (1, 4), np.int64)
    firmware = write_firmware("m", write_model(b.finish(b.op("MAXIMUM", [x, x]))))
    assert firmware.files == {}
    assert '"ids": int64' in firmware.notes[0]


def accumulator():
    """Its two states have other scales as outputs than as inputs, and swap places."""
    b, quant = Builder(), Quant.of(0.1, 5)
    x, h, c = (b.input(name, (1, 8), np.int8, quant) for name in ("x", "h_in", "c_in"))
    total = b.op("ADD", [x, h], quant=Quant.of(0.2, -9), name="h_out")
    model = read_model(write_model(b.finish(b.op("ADD", [c, x], name="c_out"), total)))
    settle_states(model, {"h_in": model.main.outputs[1].name, "c_in": model.main.outputs[0].name})
    return write_model(model)


def test_states_are_fed_back_and_start_from_zero(tmp_path):
    main = """sum_init(); sum_feed(data); sum_init();
        for (int i = 0; i < 4; i++) sum_feed(data);
        for (int i = 0; i < 2; i++) { float value = sum_output(i, 7); report(value); }"""
    done = run(tmp_path, main, np.full(8, 0.6, np.float32), sum=accumulator())
    np.testing.assert_allclose(np.frombuffer(b"".join(done.reports), "f4"), [2.4, 2.4], atol=1e-5)


@pytest.mark.parametrize("kind", ["sound", "states"])
def test_the_self_test_fails_for_wrong_answers(kind, tmp_path):
    model = accumulator() if kind == "states" else sound_classifier("mlperf-kws", (1, 9, 10))[0]
    main = "int status = m_self_test(); report(status); report(m_result()->runs);"
    program = compile_program(tmp_path, {"m": write_firmware("m", model)}, main)

    def status(spoil):
        return np.frombuffer(b"".join(run_program(program, spoil).reports), "i4").tolist()

    assert status(lambda outputs: outputs) == [0, 0]
    first = []
    assert status(lambda outputs: first.append(outputs) or first[0]) == [-4, 0]


def test_every_symbol_starts_with_the_models_name_and_the_ram_is_as_stated(tmp_path):
    firmware = write_firmware("2 Wörds.v1", sound_classifier("mlperf-kws", (1, 49, 10))[0])
    for name, contents in firmware.files.items():
        (tmp_path / name).write_bytes(contents)
    sources = [path.name for path in tmp_path.glob("*.c")]
    subprocess.run(["arm-none-eabi-gcc", "-c", *sources], cwd=tmp_path, check=True)
    listing = subprocess.check_output(["arm-none-eabi-nm", "-S", *tmp_path.glob("*.o")], text=True)
    symbols = re.findall(r"^\w* +(\w*) ?(\w) (\S+)$", listing, re.MULTILINE)
    defined = [name for _, kind, name in symbols if kind in "TDBR"]
    assert len(defined) > 10
    assert all(name.startswith("model_2_words_v1_") for name in defined)
    assert not any("alloc" in name for _, _, name in symbols)
    ram = sum(int(size, 16) for size, kind, _ in symbols if kind in "bBdD")
    arena = re.search(rb"ARENA_BYTES (\d+)", firmware.files["model_2_words_v1_interpreter.cpp"])
    assert ram == pytest.approx(firmware.ram_bytes - int(arena[1]), rel=0.05)
