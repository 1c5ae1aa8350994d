"""Reads the config file. Every scalar is read as text, so `07:30`, `no` and `0123` stay as typed."""

import difflib
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import platformdirs
from msgspec import inspect

from config.prompting import read_prompts
from config.rules import place_of
from config.settings import Http, Settings
from config.state.folder import DataFolder
from config.values import Listen, Value

MAX_BYTES = 1024 * 1024
_NULLS = ("", "~", "null", "Null", "NULL")
_SWITCHES = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
# One word straight after a #, where an item of a list should stand. With a colon it may be a secret URL.
_UNQUOTED_CHANNEL = re.compile(
    rb"""(?:\s*-\s|\s*always_\w+:\s|[^#\[]*\[(?:(?:[^#"'\]]|"[^"]*"|'[^']*')*,)?)\s*(#[^\s#,\]:]+)\s*(?:[,\]#]|$)"""
)
_CHANNEL_IN_PROSE = re.compile(rb"""\s*about_me:\s+[^"'|>#\s][^#]*\s(#[^\s#]+)""")
_DATA_DIR_LINE = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?data_dir:.*")
_OVERRIDES = {
    "GATEWAY_HEARTBEAT_KEY": ("heartbeat", "key"),
    "GATEWAY_HEARTBEAT_REFRESH_MS": ("heartbeat", "refresh_ms"),
    "GATEWAY_HEARTBEAT_TTL_MS": ("heartbeat", "ttl_ms"),
    "GATEWAY_POKE_DEADLINE_MS": ("driver", "poke_deadline_ms"),
    "GATEWAY_SUCCESSOR_DEADLINE_MS": ("driver", "successor_deadline_ms"),
    "GATEWAY_DRIVER_RECEIPT_PATH": ("driver", "receipt_path"),
    "FALLBACK_CHANNEL": ("fallback", "channel"),
    "HUSHGATE_LISTEN": ("http", "listen"),
}
_YAML_HINTS = {
    "but got '{'": 'inside { } or [ ], quote "${NAME}"',
    r"character '\t'": "indent with spaces, not tabs",
    "mapping values are not allowed": "check the indent, and that a plain space follows each colon up to here",
    "but got '<scalar>'": "put the whole value in single quotes",
    "undefined alias": "quote a value that starts with *",
    "character '@'": "quote a value that starts with @",
}


class ConfigError(Exception):
    pass


def usual_path() -> Path:
    return platformdirs.user_config_path("hushgate") / "config.yaml"


def find(given: Path | None) -> Path | None:
    return given or (usual_path() if usual_path().exists() else None)


def variables_read(path: Path | None) -> list[str]:
    """The environment variables that a good config takes settings from."""
    named = _VARIABLE.findall(repr(_read(path)))
    files = (f"{name}_FILE" for name in named)
    return sorted(name for name in {*named, *files, *_OVERRIDES} if os.environ.get(name))


def load(path: Path | None) -> Settings:
    try:
        written = _read(path)
        tree = _prepare(_overridden(written), inspect.type_info(Settings), "")
        tree["data_dir"] = str(_data_dir(written, path))
        for section, key in (("agent", "prompts"), ("driver", "receipt_path")):
            if isinstance(keys := tree.get(section), dict) and isinstance(keys.get(key), str):
                keys[key] = str(_beside(path, keys[key]))
        settings = _convert(tree, Settings)
        read_prompts(settings.agent.prompts)  # So that a bad folder is a bad config.
        return settings
    except ValueError as error:
        raise _error(path, error) from None


def convert[T](tree: dict[str, Any], kind: type[T]) -> T:
    """Checks parsed YAML against a section. Raises ValueError."""
    return _convert(_prepare(tree, inspect.type_info(kind), ""), kind)


def _convert[T](prepared: Any, kind: type[T], key: str = "") -> T:
    try:
        return msgspec.convert(prepared, kind, strict=False, dec_hook=_parse_value)
    except msgspec.ValidationError as error:
        raise ValueError((f"`{key}`: " if key else "") + str(error).replace("`$.", "`")) from None


def load_data_dir(path: Path | None) -> Path:
    """All that a client needs. A cron job can then send without the gateway's secrets in its environment."""
    try:
        written = _read(path)
        # A misspelt `data_dir` would spool to a folder that no gateway reads.
        if "data_dir" not in written:
            _refuse_unknown(written, Settings.__struct_fields__, "")
        return _data_dir(written, path)
    except ValueError as error:
        if path and (folder := _where_it_last_ran(path)):
            return folder
        raise _error(path, error) from None


def names_data_dir(path: Path | None) -> bool:
    """If not, the data folder depends on XDG_STATE_HOME, which may differ between the gateway and a client."""
    with suppress(ValueError):
        return _read(path).get("data_dir", "") not in _NULLS
    return False


def data_dir_variables(path: Path | None) -> list[str]:
    """The environment variables that decide where the data folder is."""
    return _VARIABLE.findall(str(_read(path)["data_dir"])) if names_data_dir(path) else ["XDG_STATE_HOME"]


def _where_it_last_ran(path: Path) -> Path | None:
    """A bad edit leaves the gateway running on the old config, so it must not silence those who send to it."""
    with suppress(OSError, ValueError, msgspec.DecodeError):
        line = _DATA_DIR_LINE.search(contents(path))
        folder = _data_dir(parse(line[0]) if line else {}, path)
        launched = DataFolder(folder).last_launch()
        if launched and Path(launched.config or usual_path()).resolve() == path.resolve():
            return folder
    return None


def load_listen(path: Path | None) -> Listen:
    """Like `load_data_dir`, it needs none of the gateway's secrets."""
    try:
        http = _overridden(_read(path)).get("http")
        written = http.get("listen", "") if isinstance(http, dict) else ""
        return Http().listen if written in _NULLS else Listen.parse(_substitute(str(written), "http.listen"))
    except ValueError as error:
        raise _error(path, error) from None


def shown(path: Path | None) -> dict[str, Any]:
    """The effective config, with secrets hidden."""
    effective = msgspec.json.decode(msgspec.json.encode(load(path), enc_hook=str))
    tree: dict[str, Any] = _masked(effective, _read(path), "")
    return tree


def _masked(effective: Any, written: Any, key: str) -> Any:
    """A URL or a command may hold a key: in its query, or in what it reads from the environment."""
    if isinstance(effective, dict):
        written = written if isinstance(written, dict) else {}
        return {name: _masked(value, written.get(name), name) for name, value in effective.items()}
    if key == "command":
        return written if isinstance(written, list) else [written]
    if key.endswith("_url") and isinstance(effective, str) and "://" in effective:
        return re.sub(r"\?.+", "?(hidden)", written if written not in (None, *_NULLS) else effective)
    return effective


def _error(path: Path | None, error: Exception) -> ConfigError:
    complaint = str(error)
    for variable, (section, key) in _OVERRIDES.items():
        if os.environ.get(variable) and section in complaint and key in complaint:
            complaint += f" ({variable} is set, and overrides the file)"
    return ConfigError(f"{path or 'config'}: {complaint}")


def _parse_value(kind: type[Value], written: object) -> Value:
    return written if isinstance(written, Value) else kind.parse(written)


def _read(path: Path | None) -> dict[str, Any]:
    return {} if path is None else parse(contents(path))


def contents(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(error.strerror) from None
    if len(data) > MAX_BYTES:
        raise ValueError("the file is over the limit of 1 MiB")
    return data


def parse(data: bytes) -> dict[str, Any]:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError
    from ruamel.yaml.tokens import TagToken

    _refuse_unquoted_channels(data)
    try:
        tree = YAML(typ="base").load(data) or {}
        # Tags are passed over, so `token: !secret ci` would make `ci` the token.
        for token in YAML(typ="base").scan(data) if b"!" in data else ():
            if isinstance(token, TagToken):
                line = token.start_mark.line + 1
                raise ValueError(f"line {line}: YAML tags are not read; write ${{NAME}}, or quote the !")
    except MarkedYAMLError as error:
        # The library's own message quotes the line, an alias, or the values of a repeated key: any may be a secret.
        problem = re.split(r" with value|(?<=undefined alias)", str(error.problem))[0]
        hint = "".join(f" ({advice})" for sign, advice in _YAML_HINTS.items() if sign in problem)
        raise ValueError(f"line {error.problem_mark.line + 1}: {problem}{hint}") from None
    except YAMLError:
        raise ValueError("the file is not UTF-8 text, or holds a control character") from None
    except RecursionError:
        raise ValueError("the file is nested too deeply") from None
    if not isinstance(tree, dict):
        raise ValueError("expected settings, each written as `key: value`")
    return tree


def _refuse_unquoted_channels(data: bytes) -> None:
    """To YAML it is a comment, so the list would silently lack it."""
    for number, line in enumerate(data.splitlines(), 1):
        if found := _UNQUOTED_CHANNEL.match(line):
            name = found[1].decode(errors="replace")
            raise ValueError(f'line {number}: YAML reads {name} as a comment; write "{name}", with the quotes')
        if found := _CHANNEL_IN_PROSE.match(line):
            name = found[1].decode(errors="replace")
            raise ValueError(f"line {number}: YAML reads {name} as a comment; put the whole text in quotes")


def _data_dir(written: dict[str, Any], path: Path | None) -> Path:
    folder = written.get("data_dir", "")
    if not isinstance(folder, str):
        raise ValueError("`data_dir` must be a path")
    if path is None or folder in _NULLS:
        return platformdirs.user_state_path("hushgate")
    return _beside(path, _substitute(folder, "data_dir"))


def _beside(config: Path | None, written: str) -> Path:
    """Relative to the file, so that every working directory finds the same place."""
    return ((config.parent if config else Path()) / Path(written).expanduser()).resolve()


def _overridden(written: dict[str, Any]) -> dict[str, Any]:
    for variable, (section, key) in _OVERRIDES.items():
        keys = {} if written.get(section, "") in _NULLS else written[section]
        if os.environ.get(variable) and isinstance(keys, dict):
            written = {**written, section: {**keys, key: os.environ[variable]}}
    return written


def _prepare(node: Any, schema: inspect.Type, key: str) -> Any:
    """Walks the file beside the schema, to fill in variables and to name mistakes by their full key."""
    if isinstance(schema, inspect.UnionType):
        schema = schema.types[0]
    if isinstance(schema, inspect.StructType) and isinstance(node, dict):
        fields = {field.encode_name: field.type for field in schema.fields}
        _refuse_unknown(node, tuple(fields), key)
        return {
            name: _prepare(child, fields[name], f"{key}.{name}".lstrip("."))
            for name, child in node.items()
            if child not in _NULLS
        }
    if isinstance(schema, inspect.DictType) and isinstance(node, dict):
        return {
            name: _prepare({} if child in _NULLS else child, schema.value_type, f"{key}.{name}")
            for name, child in node.items()
        }
    if isinstance(schema, inspect.VarTupleType):
        items = node if isinstance(node, list) else [node]
        if isinstance(schema.item_type, inspect.StructType):
            return [_prepare_entry(item, schema.item_type, key, position) for position, item in enumerate(items)]
        return [_prepare(item, schema.item_type, key) for item in items]
    verbatim = isinstance(schema, inspect.CustomType) and issubclass(schema.cls, Value) and schema.cls.verbatim
    if isinstance(node, str) and not verbatim:
        node = _substitute(node, key)
        if isinstance(schema, inspect.BoolType):
            return _SWITCHES.get(node.lower(), node)
    # msgspec's own complaint would not say which entry it means.
    if isinstance(schema, inspect.StructType | inspect.DictType):
        raise ValueError(f"`{key}` must hold settings, each written as `key: value`")
    if isinstance(schema, inspect.CustomType):
        try:
            _parse_value(schema.cls, node)
        except ValueError as error:
            raise ValueError(f"`{key}`: {error}") from None
    return node


def _prepare_entry(node: Any, schema: inspect.StructType, key: str, position: int) -> Any:
    """Each entry of a list is converted by itself, so that an error can give its name."""
    place = place_of(key, position, node.get("name") if isinstance(node, dict) else None)
    return _convert(_prepare(node, schema, place), schema.cls, place)


def _refuse_unknown(node: dict[Any, Any], known: tuple[str, ...], key: str) -> None:
    for name in node:
        if name not in known:
            # `token:abc` and `token=abc` each read as one key, and what follows the name may be a secret.
            word, *value = re.split(r"[:=\s]", str(name), maxsplit=1)
            close = difflib.get_close_matches(word.lower(), known, n=1)
            advice = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(known)}"
            if value and word in known:
                advice = f"write `{word}: VALUE`, with a space after the colon"
            raise ValueError(f"unknown key `{f'{key}.{word}'.lstrip('.')}`; {advice}")


def _from_file(variable: str, key: str) -> str | None:
    """Docker and systemd hand over a secret as a file, which the variable names."""
    if not (path := os.environ.get(variable)):
        return None
    try:
        value = contents(Path(path)).decode("utf-8-sig").strip()
    except ValueError as error:
        # Neither the path nor the bytes are quoted, in case the secret itself was put in the variable.
        why = "it is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise ValueError(f"`{key}` cannot read the file that {variable} names: {why}") from None
    if not value:
        raise ValueError(f"`{key}` reads the file that {variable} names, which is empty")
    return value


def _substitute(text: str, key: str) -> str:
    def lookup(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1]) or _from_file(f"{match[1]}_FILE", key)):
            raise ValueError(f"`{key}` reads the environment variable {match[1]}, which is not set")
        return value

    # Taken as typed, `$CI_TOKEN` or `${CI_TOKEN:-}` would be a token that anyone can guess.
    if "${" in _VARIABLE.sub("", text) or re.match(r"\$[A-Za-z_]\w*(/|$)", text):
        raise ValueError(f"`{key}`: to read an environment variable, write exactly ${{NAME}}")
    return _VARIABLE.sub(lookup, text)
