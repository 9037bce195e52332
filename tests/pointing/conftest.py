from tests.review.conftest import ana, engineer, extracted_home  # noqa: F401
