from hypothesis import given
from hypothesis import strategies as st

from pact_proxy.core import names


@given(st.text(st.characters(codec="ascii")))
def test_a_word_in_another_script_changes_no_other_name(text):
    assert names.mentioned(f"{text} größe") == names.mentioned(text) | {"größe"}


def test_a_path_is_found_before_any_punctuation():
    text = "See src/a.py. Then (b.tsx), c.h:12 and d.json5, but not .py or self.config."
    assert names.paths_in(text) == ["src/a.py", "b.tsx", "c.h"]
    assert names.paths_in("It ends in a.py.") == ["a.py"]
