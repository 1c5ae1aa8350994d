import pytest

from config.loader import ConfigError
from tests.support.harness import load_settings


def test_a_path_can_be_added_to_the_public_url(tmp_path):
    settings = load_settings(tmp_path, public_url="https://example.com/hush/")
    assert f"{settings.public_url}/incidents" == "https://example.com/hush/incidents"


@pytest.mark.parametrize("url", ["example.com", "https://example.com/?a=1", "https://example.com/#a", "https://"])
def test_a_public_url_that_can_start_no_link_is_refused(tmp_path, url):
    with pytest.raises(ConfigError, match="public_url"):
        load_settings(tmp_path, public_url=url)
