import pytest

from controlplane.encryption import require_right_key
from controlplane.refusals import Refusal
from tests.support.rows.databases import make_database


@pytest.mark.parametrize("key", ["ab" * 32, "", "not a key"])
def test_a_key_that_does_not_open_the_stored_secrets_is_refused(team, key_file, key):
    make_database(team)
    require_right_key()
    key_file.write_text(key)
    with pytest.raises(Refusal, match=r"private/encryption\.key"):
        require_right_key()
