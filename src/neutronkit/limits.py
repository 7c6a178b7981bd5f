"""Bounds on what a file may ask of us. Each is well above any model that fits a Neutron board."""

MAX_FILE_BYTES = (1 << 31) - 1
"""Neither a flatbuffer nor a protobuf can be larger."""
MAX_TENSOR_BYTES = 1 << 30
MAX_OPERATORS = 200_000
MAX_TENSORS = 1_000_000
MAX_RANK = 16

MAX_SAMPLES = 2_000_000
MAX_CLASSES = 1_000_000
MAX_IMAGE_PIXELS = 150_000_000
MAX_TEXT_BYTES = 1 << 30
"""Of a list, a table or a file of labels. COCO's largest is under half of this."""
MAX_YAML_BYTES = 16 << 20
MAX_AUDIO_VALUES = 1 << 30
"""In one file: 18 hours at 16 kHz."""
