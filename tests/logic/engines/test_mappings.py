"""Noticing a guest's program that the host will map no more memory for."""

import pytest

from testbed.engines.mappings import is_out_of_mappings


@pytest.mark.parametrize(("mappings", "is_out"), [(9, False), (12, True)])
def test_a_child_at_the_limit_is_noticed(tmp_path, mappings, is_out):
    files = {"sys/vm/max_map_count": "10\n", "7/task/7/children": "8 9 ", "8/maps": "a\n"}
    for name, text in (files | {"9/maps": "a\n" * mappings}).items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert is_out_of_mappings(7, tmp_path) == is_out
