import pytest

from dagger_ros.config import loader
from dagger_ros.core.errors import DaggerError

LINES = ["env: e", "expert: a:b", "learner:", "  hidden: [8, 8] # it's small", "  loss: 'squared'"]


def load_text(directory, text, encoding="utf-8"):
    path = directory / "config.yaml"
    path.write_bytes(text.encode(encoding))
    return loader.load_config(path)


@pytest.mark.parametrize("character", "\u00a0\u202f\u3000\u200b\u2060\u00ad\u200e\u3164\x0c")
def test_invisible_character_in_syntax_is_reported_with_its_position(tmp_path, character):
    for line_index, line in enumerate(LINES):
        code = line.split("#")[0].split("'")[0]
        columns = {*range(code.index(":") + 2), len(code)}
        for column in columns:
            lines = list(LINES)
            lines[line_index] = line[:column] + character + line[column:]
            expected = rf"line {line_index + 1}: .*U\+{ord(character):04X} .* column {column + 1};"
            with pytest.raises(DaggerError, match=expected):
                load_text(tmp_path, "\n".join(lines))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_no_break_space_after_colon_is_named_in_any_encoding(tmp_path, encoding, newline):
    text = newline.join(LINES).replace("expert: ", "expert:\u00a0")
    with pytest.raises(DaggerError, match=r"line 2: .*U\+00A0 \(no-break space\)"):
        load_text(tmp_path, text, encoding)


def test_invisible_characters_in_comments_quotes_and_free_text_are_preserved(tmp_path):
    text = "env: e #\u00a0x\nexpert: x\nenv_args: {a: '\u00a0', b: \"c\u200b\", d: two\u00a0words}"
    config = load_text(tmp_path, text)
    assert config.env_args == {"a": "\u00a0", "b": "c\u200b", "d": "two\u00a0words"}
    assert load_text(tmp_path, loader.dump_config(config).decode()) == config


def test_stored_config_with_unescaped_no_break_space_loads(tmp_path):
    (tmp_path / "run.json").write_text("{}")
    config = load_text(tmp_path, "env: e\nexpert: x\nenv_args:\n  a: b\u00a0\n")
    assert config.env_args == {"a": "b\u00a0"}


def test_override_with_invisible_character_is_rejected():
    with pytest.raises(DaggerError, match=r"the value of robot.estop.*U\+200B"):
        loader.parse_overrides(["robot.estop=/stop\u200b"])
