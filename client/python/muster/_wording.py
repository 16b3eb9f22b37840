"""Rewrites the coordinator's messages, which name a job file's keys, for Python's arguments."""

import re

_PHRASES = {
    "--resume: ": "resume: ",
    "--set ": "",
    "early_stopping.patience=N": 'early_stopping={"patience": N}',
    "=null": "=None",
    ", or set it to null": "",
    "Add --job FILE, or in Python train=.": "Pass train=.",
    "Resume it in Python, with scheduler=.": "Pass scheduler=.",
    "use train.init_from": "load its state_dict into the model, and submit that",
}
_OPTIMIZER = "lr|momentum|weight_decay|betas|eps|nesterov|groups"
# These are files, or keys that Python has only within a dict.
_KEPT = "json|pt2?|safetensors|onnx|type|path|eval_path"
_KEY = re.compile(
    rf'"[^"]*"|(?<![\w./])(?:train\.optimizer\.(?=(?:{_OPTIMIZER})\b)'
    rf"|(?:train|data|model|resources|log)\.(?=[a-z])(?!(?:{_KEPT})\b))"
)


def in_python(message: str) -> str:
    """Takes the sections off keys, but leaves what is in quotes, which is the user's."""
    for phrase, instead in _PHRASES.items():
        message = message.replace(phrase, instead)
    return _KEY.sub(lambda found: found[0] if found[0].startswith('"') else "", message)
