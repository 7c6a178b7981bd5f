"""The fix that is offered for operators which the quantizer left in float."""

import neutronkit
from support.float_models import detector_head, samples_for


def fixes(model):
    operators = neutronkit.compile(model, target="imx95").cpu_operators
    return {(operator.type, operator.reasons[0].fix.split()[0]) for operator in operators}


def test_a_float_tail_is_not_to_be_quantized():
    model = detector_head()
    refined = neutronkit.quantize(model, dataset=samples_for(model, 8), refine=True).model
    assert fixes(refined) >= {("CONCATENATION", "Leave"), ("DEQUANTIZE", "Nothing:")}
    assert {word for _, word in fixes(model)} == {"Quantize"}
