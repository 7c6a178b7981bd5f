import pytest


@pytest.fixture(autouse=True, scope="module")
def unforked():
    """Thousands of tiny conversions would spend most of their time forking to verify."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neutronkit.converter.verification.contained", lambda work: work())
        yield
