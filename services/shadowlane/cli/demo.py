"""`shadowlane demo`: simulated freight traffic through the real pipeline."""

import shlex
import sys
from datetime import timedelta
from importlib.resources import files
from pathlib import Path

from shadowlane.cli.output import Output
from shadowlane.cli.replay import replay_files
from shadowlane.cli.simulate import DEFAULT_START, to_file
from shadowlane.config.service import Config
from shadowlane.errors import ShadowlaneError
from shadowlane.simulation import Traffic, parse_fault, simulate

FOLDER = Path("shadowlane-demo")
_FAULTS = ("poor-gps,after=8h", "regressed-agent,city=深圳,after=17h,for=3h")
_QUERY = """SELECT toHour(time, 'Asia/Shanghai') AS hour, countIf(diverged) AS diverged
    FROM decisions WHERE run = 'demo' AND city = '深圳' GROUP BY hour ORDER BY hour"""


def demo(config_path: Path | None, output: Output) -> None:
    try:
        FOLDER.mkdir(exist_ok=True)
        if config_path is None:
            config_path = FOLDER / "shadowlane.yaml"
            if not config_path.exists():  # it is the user's to edit
                config_path.write_bytes(files("shadowlane.simulation").joinpath("freight.yaml").read_bytes())
    except OSError as error:
        raise ShadowlaneError(f"cannot write to {FOLDER.resolve()}: {error.strerror}") from None
    config = Config.load(config_path)
    print("Simulating a day of freight orders. An app version with poor GPS appears at 08:00,", file=sys.stderr)
    print("and the candidate agent regresses in 深圳 from 17:00 to 20:00.\n", file=sys.stderr)
    faults = tuple(parse_fault(text, DEFAULT_START) for text in _FAULTS)
    to_file(simulate(Traffic(1, DEFAULT_START, timedelta(days=1), 60, faults)), FOLDER / "orders.jsonl")
    replay_files(config, [FOLDER / "orders.jsonl"], None, "demo", output)
    if not output.as_json:
        command = f"{shlex.quote(sys.argv[0] if Path(sys.argv[0]).stem == 'shadowlane' else 'shadowlane')} sql"
        output.text("\nEvery decision is in ClickHouse. To see when 深圳 went wrong:\n")
        output.text(f'  {command} -c {shlex.quote(str(config_path))} "{_QUERY}"')
